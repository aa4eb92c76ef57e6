package mounter

import (
	"errors"
	"os"
	"testing"

	"github.com/moby/sys/mountinfo"
	"golang.org/x/sys/unix"

	"github.com/nodebake/nodebake/internal/agent/host"
	"github.com/nodebake/nodebake/internal/agent/host/hosttest"
	"github.com/nodebake/nodebake/internal/spec/paths"
)

func TestMounterMountsInTheKernel(t *testing.T) {
	if !hosttest.InNamespaces(t) {
		return
	}
	// A root like the image's: one shared mount, as systemd leaves it.
	root := os.Getenv(hosttest.ScratchVariable)
	hosttest.Must(t, unix.Mount("tmpfs", root, "tmpfs", 0, ""))
	hosttest.Must(t, unix.Mount("", root, "", unix.MS_SHARED, ""))
	hosttest.Must(t, unix.Chroot(root))
	hosttest.Must(t, unix.Chdir("/"))
	const volume, early = paths.KubeletDir + "/pods/p/volume", paths.KubeletDir + "/pods/p/early"
	const inner = paths.MounterRoot
	for _, dir := range []string{
		"/proc", "/dev/pts", "/etc", volume, early,
		inner + paths.KubeletDir, inner + "/var/lib/nfs", inner + "/proc", inner + "/dev", inner + "/run", inner + "/tmp", inner + "/etc",
	} {
		hosttest.Must(t, os.MkdirAll(dir, 0o755))
	}
	hosttest.Must(t, os.WriteFile(inner+"/etc/resolv.conf", nil, 0o644))
	hosttest.Must(t, os.WriteFile("/etc/resolv.conf", []byte("nameserver 10.0.2.3\n"), 0o644))
	hosttest.Must(t, unix.Mount("proc", "/proc", "proc", 0, ""))
	hosttest.Must(t, unix.Mount("early", early, "tmpfs", 0, ""))
	count := func(source string) (n int) {
		mounts, err := mountinfo.GetMounts(nil)
		hosttest.Must(t, err)
		for _, m := range mounts {
			if source == "" || m.Source == source {
				n++
			}
		}
		return n
	}

	system, err := host.Machine()
	hosttest.Must(t, err)
	h := &host.Host{Root: "/", System: system}
	hosttest.Must(t, Prepare(h))
	prepared := count("")

	// The mounter mounts a volume in its root, and kubelet must find it at its own path.
	hosttest.Must(t, unix.Mount("volume", inner+volume, "tmpfs", 0, ""))
	hosttest.Must(t, os.WriteFile(inner+volume+"/file", []byte("data"), 0o644))
	hosttest.WantIn(t, h.Text(volume+"/file"), "data")
	hosttest.Must(t, Prepare(h))
	hosttest.Must(t, unix.Mount("pts", "/dev/pts", "tmpfs", 0, ""))
	if all, volumes, pts := count(""), count("volume"), count("pts"); all != prepared+3 || volumes != 2 || pts != 1 {
		t.Errorf("there are %d mounts, %d of the volume and %d of /dev/pts; want %d, 2 and 1", all, volumes, pts, prepared+3)
	}

	for _, dir := range []string{volume, early} {
		hosttest.Must(t, unix.Unmount(dir, 0))
		hosttest.Must(t, os.Remove(dir))
	}
	if left := count("volume") + count("early"); left != 0 {
		t.Errorf("%d mounts of volumes outlive their unmounting", left)
	}

	hosttest.WantIn(t, h.Text(inner+"/etc/resolv.conf"), "10.0.2.3")
	hosttest.Must(t, os.WriteFile(inner+"/var/lib/nfs/sm/peer", nil, 0o644))
	hosttest.Must(t, os.WriteFile(inner+"/run/rpcbind/state", nil, 0o644))
	if err := os.WriteFile(inner+"/dev/file", nil, 0o644); !errors.Is(err, unix.EROFS) {
		t.Errorf("writing in the mounter's /dev gives %v", err)
	}
}
