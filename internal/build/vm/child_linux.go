package vm

import (
	"os"
	"os/exec"
	"syscall"
)

// runChild runs a command that dies with the calling thread. With isolate, it
// gets an empty network namespace if the host allows one.
func runChild(isolate bool, command func() *exec.Cmd) error {
	attempts := []syscall.SysProcAttr{{}}
	if isolate {
		attempts = []syscall.SysProcAttr{
			{Cloneflags: syscall.CLONE_NEWNET},
			{
				Cloneflags:  syscall.CLONE_NEWUSER | syscall.CLONE_NEWNET,
				UidMappings: []syscall.SysProcIDMap{{ContainerID: os.Getuid(), HostID: os.Getuid(), Size: 1}},
				GidMappings: []syscall.SysProcIDMap{{ContainerID: os.Getgid(), HostID: os.Getgid(), Size: 1}},
			},
			{},
		}
	}
	var err error
	for _, attr := range attempts {
		// In a group of its own, it leaves Ctrl-C for this process to report.
		attr.Pdeathsig, attr.Setpgid = syscall.SIGKILL, true
		cmd := command()
		cmd.SysProcAttr = &attr
		if err = cmd.Start(); err == nil {
			return cmd.Wait()
		}
	}
	return err
}
