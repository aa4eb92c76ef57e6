//go:build !linux

package vm

import (
	"errors"
	"os/exec"
	"syscall"
)

// runChild runs a command that dies with this process. There is no
// parent-death signal here, so a shell leads the command's process group and
// kills the group when the pipe from this process closes.
func runChild(_ bool, command func() *exec.Cmd) error {
	watchdog := exec.Command("/bin/sh", "-c", "read _; kill -KILL 0")
	watchdog.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	pipe, err := watchdog.StdinPipe()
	if err != nil {
		return err
	}
	if err := watchdog.Start(); err != nil {
		return err
	}
	cmd := command()
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true, Pgid: watchdog.Process.Pid}
	err = errors.Join(cmd.Run(), pipe.Close())
	_ = watchdog.Wait() // It always ends by its own signal.
	return err
}
