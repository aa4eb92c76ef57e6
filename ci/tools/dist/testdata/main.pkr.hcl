packer {
  required_plugins {
    nodebake = {
      source  = "github.com/nodebake/nodebake"
      version = ">= 0.1.0"
    }
  }
}

source "nodebake" "worker" {
  recipe  = "nodebake.yaml"
  offline = true
}

build {
  sources = ["source.nodebake.worker"]
}

# Only validated, for which the provisioner must find an agent to upload.
source "null" "machine" {
  communicator = "none"
}

build {
  sources = ["source.null.machine"]
  provisioner "nodebake" {
    urls   = ["https://bundles.invalid/worker.bundle.tar.zst"]
    sha256 = "0000000000000000000000000000000000000000000000000000000000000000"
  }
}
