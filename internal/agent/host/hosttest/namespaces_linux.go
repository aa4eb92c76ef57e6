package hosttest

import (
	"os"
	"os/exec"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"
)

// ScratchVariable names a directory for a test that runs in namespaces.
const ScratchVariable = "NODEBAKE_TEST_SCRATCH"

// InNamespaces runs the calling test again as root of namespaces of its own,
// with no network, and reports whether this is that second run.
func InNamespaces(t *testing.T) bool {
	if os.Getenv(ScratchVariable) != "" && os.Getpid() == 1 {
		Must(t, unix.Mount("", "/", "", unix.MS_PRIVATE|unix.MS_REC, ""))
		return true
	}
	cmd := exec.CommandContext(t.Context(), "/proc/self/exe", "-test.run=^"+t.Name()+"$", "-test.v")
	cmd.Env = append(os.Environ(), ScratchVariable+"="+t.TempDir())
	cmd.SysProcAttr = &syscall.SysProcAttr{
		Cloneflags:  unix.CLONE_NEWUSER | unix.CLONE_NEWNS | unix.CLONE_NEWNET | unix.CLONE_NEWPID | unix.CLONE_NEWUTS,
		UidMappings: []syscall.SysProcIDMap{{HostID: os.Getuid(), Size: 1}},
		GidMappings: []syscall.SysProcIDMap{{HostID: os.Getgid(), Size: 1}},
	}
	out, err := cmd.CombinedOutput()
	if err != nil {
		t.Fatalf("%v:\n%s", err, out)
	}
	WantIn(t, string(out), "--- PASS: "+t.Name())
	return false
}
