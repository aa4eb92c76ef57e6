package agent

import (
	"errors"
	"os"
	"os/exec"
	"syscall"
	"testing"

	"github.com/moby/sys/mountinfo"
	"golang.org/x/sys/unix"

	"github.com/nodebake/nodebake/internal/agent/host"
	"github.com/nodebake/nodebake/internal/spec/paths"
	"github.com/nodebake/nodebake/manifests"
)

// scratchVariable names a folder for a test that runs in namespaces.
const scratchVariable = "NODEBAKE_TEST_SCRATCH"

// inNamespaces runs the calling test again as root of namespaces of its own,
// with no network, and reports whether this is that second run.
func inNamespaces(t *testing.T) bool {
	if os.Getenv(scratchVariable) != "" && os.Getpid() == 1 {
		must(t, unix.Mount("", "/", "", unix.MS_PRIVATE|unix.MS_REC, ""))
		return true
	}
	cmd := exec.CommandContext(t.Context(), "/proc/self/exe", "-test.run=^"+t.Name()+"$", "-test.v")
	cmd.Env = append(os.Environ(), scratchVariable+"="+t.TempDir())
	cmd.SysProcAttr = &syscall.SysProcAttr{
		Cloneflags:  unix.CLONE_NEWUSER | unix.CLONE_NEWNS | unix.CLONE_NEWNET | unix.CLONE_NEWPID | unix.CLONE_NEWUTS,
		UidMappings: []syscall.SysProcIDMap{{HostID: os.Getuid(), Size: 1}},
		GidMappings: []syscall.SysProcIDMap{{HostID: os.Getgid(), Size: 1}},
	}
	out, err := cmd.CombinedOutput()
	if err != nil {
		t.Fatalf("%v:\n%s", err, out)
	}
	wantIn(t, string(out), "--- PASS: "+t.Name())
	return false
}

func TestMounterMountsInTheKernel(t *testing.T) {
	if !inNamespaces(t) {
		return
	}
	// A root like the image's: one shared mount, as systemd leaves it.
	root := os.Getenv(scratchVariable)
	must(t, unix.Mount("tmpfs", root, "tmpfs", 0, ""))
	must(t, unix.Mount("", root, "", unix.MS_SHARED, ""))
	must(t, unix.Chroot(root))
	must(t, unix.Chdir("/"))
	const volume, early = kubeletDir + "/pods/p/volume", kubeletDir + "/pods/p/early"
	const inner = paths.MounterRoot
	for _, dir := range []string{"/proc", "/dev/pts", "/etc", volume, early, inner + kubeletDir, inner + "/var/lib/nfs", inner + "/proc", inner + "/dev", inner + "/run", inner + "/tmp", inner + "/etc"} {
		must(t, os.MkdirAll(dir, 0o755))
	}
	must(t, os.WriteFile(inner+"/etc/resolv.conf", nil, 0o644))
	must(t, os.WriteFile("/etc/resolv.conf", []byte("nameserver 10.0.2.3\n"), 0o644))
	must(t, unix.Mount("proc", "/proc", "proc", 0, ""))
	must(t, unix.Mount("early", early, "tmpfs", 0, ""))
	count := func(source string) (n int) {
		mounts, err := mountinfo.GetMounts(nil)
		must(t, err)
		for _, m := range mounts {
			if source == "" || m.Source == source {
				n++
			}
		}
		return n
	}

	system, err := host.Machine()
	must(t, err)
	a := &agent{
		Options:  Options{Host: &host.Host{Root: "/", System: system}},
		manifest: &manifests.Manifest{Components: []manifests.Component{{Name: "mounter"}}},
	}
	must(t, a.prepareMounter(t.Context()))
	prepared := count("")

	// The mounter mounts a volume in its root, and kubelet must find it at its own path.
	must(t, unix.Mount("volume", inner+volume, "tmpfs", 0, ""))
	must(t, os.WriteFile(inner+volume+"/file", []byte("data"), 0o644))
	wantIn(t, a.Host.Text(volume+"/file"), "data")
	must(t, a.prepareMounter(t.Context()))
	must(t, unix.Mount("pts", "/dev/pts", "tmpfs", 0, ""))
	if all, volumes, pts := count(""), count("volume"), count("pts"); all != prepared+3 || volumes != 2 || pts != 1 {
		t.Errorf("there are %d mounts, %d of the volume and %d of /dev/pts; want %d, 2 and 1", all, volumes, pts, prepared+3)
	}

	for _, dir := range []string{volume, early} {
		must(t, unix.Unmount(dir, 0))
		must(t, os.Remove(dir))
	}
	if left := count("volume") + count("early"); left != 0 {
		t.Errorf("%d mounts of volumes outlive their unmounting", left)
	}

	wantIn(t, a.Host.Text(inner+"/etc/resolv.conf"), "10.0.2.3")
	must(t, os.WriteFile(inner+"/var/lib/nfs/sm/peer", nil, 0o644))
	must(t, os.WriteFile(inner+"/run/rpcbind/state", nil, 0o644))
	if err := os.WriteFile(inner+"/dev/file", nil, 0o644); !errors.Is(err, unix.EROFS) {
		t.Errorf("writing in the mounter's /dev gives %v", err)
	}
}
