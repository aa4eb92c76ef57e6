package install

import (
	"cmp"
	"context"
	"runtime"
	"slices"
	"strings"

	"github.com/nodebake/nodebake/internal/agent/fault"
	"github.com/nodebake/nodebake/internal/spec/paths"
	"github.com/nodebake/nodebake/manifests"
)

const storeDir = "/var/lib/containerd"

// osRelease returns a field of os-release(5).
func (in *installer) osRelease(key string) string {
	for line := range strings.Lines(cmp.Or(in.Host.Text("/etc/os-release"), in.Host.Text("/usr/lib/os-release"))) {
		if value, ok := strings.CutPrefix(line, key+"="); ok {
			return strings.Trim(value, "\"' \n")
		}
	}
	return ""
}

// manifest returns the machine's, or nil.
func (in *installer) manifest() *manifests.Manifest {
	m, _ := manifests.ParseManifest([]byte(in.Host.Text(manifests.ManifestPath)))
	return m
}

// checkSystem comes before the download.
func (in *installer) checkSystem() error {
	kin := strings.Fields(in.osRelease("ID") + " " + in.osRelease("ID_LIKE"))
	switch {
	case !slices.Contains(kin, "debian") && !slices.Contains(kin, "ubuntu"):
		return fault.New(fault.Unfit, "a bundle needs Debian or Ubuntu, and /etc/os-release says %q", cmp.Or(in.osRelease("PRETTY_NAME"), in.osRelease("ID")))
	case !in.Host.Exists("/run/systemd/system"):
		return fault.New(fault.Unfit, "systemd is not running").WithHint("install on a booted machine, not in a container or chroot")
	}
	return nil
}

// checkUnused keeps an install from changing the programs under a node.
func (in *installer) checkUnused() error {
	const replace = "a node is upgraded by replacing it: start a new machine"
	switch m := in.manifest(); {
	case m != nil && m.Bundle == "":
		return fault.New(fault.Unfit, "this machine runs the baked image %s", m.Name).WithHint("change its recipe and build it again")
	case in.Host.Exists(paths.ProvisionComplete), in.Host.Exists("/etc/kubernetes/kubelet.conf"):
		return fault.New(fault.Unfit, "this machine is a Kubernetes node already").WithHint(replace)
	}
	for _, p := range in.packages() {
		if p.installed() && slices.Contains([]string{"kubelet", "kubeadm", "kubectl"}, p.Name) {
			return fault.New(fault.Unfit, "the package %s is installed, and the bundle brings its own %[1]s", p.Name).WithHint("remove it with \"apt-get purge " + p.Name + "\"")
		}
	}
	return nil
}

func (in *installer) checkFit(context.Context) error {
	if arch := in.index.Manifest.Arch; arch != runtime.GOARCH {
		return fault.New(fault.Unfit, "the bundle is for %s, and this machine is %s", arch, runtime.GOARCH)
	}
	if in.savedProgress().Bundle == in.SHA256 {
		return nil // part of the room is taken by the bundle itself
	}
	// This is the least that it can take: an image is there both packed and unpacked for a while.
	needed := map[uint64]int64{}
	for _, part := range []struct {
		dir   string
		bytes int64
	}{{"/usr", in.index.FileBytes}, {storeDir, 2 * in.index.ImageBytes}} {
		free, id, err := in.Host.Free(part.dir)
		if err != nil {
			return err
		}
		if needed[id] += part.bytes; needed[id] > free {
			return fault.New(fault.Unfit, "the file system of %s has %s free, and the bundle needs at least %s", part.dir, megabytes(free), megabytes(needed[id])).
				WithHint("give the machine a larger disk")
		}
	}
	return nil
}

// identityFiles are drawn at random by packages as they are installed. With the content
// given here, or with "" without the file, each copy of the machine draws its own.
func identityFiles() map[string]string {
	return map[string]string{
		"/etc/iscsi/initiatorname.iscsi": "GenerateName=yes\n", "/etc/nvme/hostnqn": "", "/etc/nvme/hostid": "",
		"/var/lib/dkms/mok.key": "", "/var/lib/shim-signed/mok/MOK.priv": "",
	}
}

// forgetIdentity is for a machine that is to become an image. What it had before is its owner's to clear.
func (in *installer) forgetIdentity(context.Context) (err error) {
	for name, blank := range identityFiles() {
		switch {
		case in.Start || !slices.Contains(in.progress.Absent, name) || !in.Host.Exists(name):
		case blank == "":
			err = in.Host.RemoveAll(name)
		default:
			err = in.Host.WriteFile(name, []byte(blank), 0o600)
		}
		if err != nil {
			return err
		}
	}
	return nil
}
