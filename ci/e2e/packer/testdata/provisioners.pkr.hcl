variable "greeting" {
  type = string
}

source "nodebake" "test" {
  recipe           = "nodebake.yaml"
  output_directory = "out"
  locked           = true
  image_name       = "custom"
  kernel_args      = ["packer=1"]
  enable_units     = ["by-template.service"]
}

build {
  sources = ["source.nodebake.test"]

  provisioner "file" {
    source      = "tool"
    destination = "/usr/local/bin"
  }
  provisioner "file" {
    source      = "conf"
    destination = "/opt"
  }
  provisioner "file" {
    source      = "conf/"
    destination = "/opt/flat"
  }
  # Its lib directory must not replace the link /lib.
  provisioner "file" {
    source      = "root/"
    destination = "/"
  }
  provisioner "file" {
    content     = "from the background\n"
    destination = "/tmp/staged"
  }

  provisioner "shell" {
    env            = { GREETING = var.greeting }
    inline_shebang = "/bin/bash -eu"
    inline = [
      "echo packer $GREETING ${build.KubernetesVersion} | sudo tee -a /etc/order",
      "echo digest ${build.Digest}",
      "echo to standard error >&2",
      "test -z \"$(sudo true 2>&1)\"",
      "sudo printenv APT_CONFIG DEBIAN_FRONTEND KERNEL_VERSION",
      "echo 'deb [trusted=yes] http://127.0.0.1:3142/ ./' >/tmp/test.list",
      "apt='sudo apt-get -y -o Dir::Etc::SourceList=/tmp/test.list -o Dir::Etc::SourceParts=/absent -o Acquire::http::Proxy=DIRECT'",
      "$apt update",
      "$apt install tree",
      "sudo systemctl daemon-reload",
      "sudo systemctl enable --now by-script",
      "sudo systemctl restart by-script",
      "sudo useradd -m ops",
      "sudo -u ops touch /home/ops/made",
      "sudo rm /etc/issue.net",
      "sudo chmod 440 /etc/sudoers.d/*",
      "echo done >/var/log/setup",
      "socat -U UNIX-LISTEN:/run/served,fork OPEN:/tmp/staged &",
    ]
  }
  provisioner "shell" {
    execute_command  = "echo password | sudo -S env {{ .Vars }} bash -e {{ .Path }}"
    inline           = ["socat -u UNIX-CONNECT:/run/served,retry=100 CREATE:/etc/served", "exit 3"]
    valid_exit_codes = [3]
  }

  provisioner "file" {
    direction   = "download"
    source      = "/etc/order"
    destination = "got/"
  }
  provisioner "file" {
    direction   = "download"
    source      = "/opt/conf/"
    destination = "got/directory/"
  }
  provisioner "file" {
    direction   = "download"
    source      = "/lib/systemd/system/by-*"
    destination = "got/pattern/"
  }
}
