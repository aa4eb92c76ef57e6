package sandbox

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"runtime"
	"slices"
	"strconv"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/nodebake/nodebake/internal/build/tree"
)

var baseEnv = []string{
	"PATH=" + Path,
	"HOME=/root", "LC_ALL=C.UTF-8", "TZ=UTC", "SOURCE_DATE_EPOCH=" + strconv.Itoa(tree.Epoch),
}

// run runs one command and returns its exit status.
func (r *root) run(c Command, output io.Writer, closed <-chan struct{}) (_ int, err error) {
	// Making a directory fails if a command has left a link in its place, so no write can leave r.dir.
	if err := r.stage(c.Staged, closed); err != nil {
		return 0, err
	}
	defer func() { err = cmp.Or(err, r.unstage(c.Staged)) }()
	defer r.unmount()
	if err := r.mount(); err != nil {
		return 0, err
	}
	if c.Shortcuts && r.options.Emulator != nil {
		defer r.removeShortcuts()
		if err := r.addShortcuts(); err != nil {
			return 0, err
		}
	}
	outR, outW, err := os.Pipe()
	if err != nil {
		return 0, err
	}
	defer outR.Close()
	// Scripts open /dev/stderr again, and not always as root.
	_ = outW.Chmod(0o666)
	cmd := r.command(c)
	cmd.Stdout, cmd.Stderr = outW, outW
	err = r.start(cmd)
	_ = outW.Close()
	if err != nil {
		return 0, err
	}
	copied, exited := make(chan struct{}), make(chan error)
	go func() {
		_, _ = io.Copy(output, outR)
		close(copied)
	}()
	go func() { exited <- cmd.Wait() }()
	select {
	case err = <-exited:
	case <-closed:
		_ = cmd.Process.Kill()
		err = <-exited
	}
	killOrphans()
	<-copied
	if exit, ok := errors.AsType[*exec.ExitError](err); ok {
		return exitStatus(exit.Sys().(syscall.WaitStatus)), nil
	}
	return 0, err
}

func (r *root) command(c Command) *exec.Cmd {
	env := baseEnv
	if e := r.options.Emulator; e != nil {
		env = slices.Concat(env, e.Env)
	}
	return &exec.Cmd{
		Path: c.Args[0], Args: c.Args, Dir: cmp.Or(c.Dir, "/"),
		Env:         slices.Concat(env, c.Env),
		SysProcAttr: &syscall.SysProcAttr{Chroot: r.dir, Cloneflags: syscall.CLONE_NEWNS, Credential: &syscall.Credential{}},
	}
}

// exitStatus is what a shell would report.
func exitStatus(status syscall.WaitStatus) int {
	if status.Signaled() {
		return 128 + int(status.Signal())
	}
	return status.ExitStatus()
}

// start starts cmd. Unless the network is shared, it gets only a loopback interface.
func (r *root) start(cmd *exec.Cmd) error {
	started := make(chan error)
	go func() {
		// The thread is never unlocked, so it ends here and no other goroutine gets its namespace.
		runtime.LockOSThread()
		if !r.options.Network {
			if err := unshareNetwork(); err != nil {
				started <- fmt.Errorf("create a network namespace: %w", err)
				return
			}
		}
		skipSyncs()
		started <- cmd.Start()
	}()
	return <-started
}

func unshareNetwork() error {
	if err := unix.Unshare(unix.CLONE_NEWNET); err != nil {
		return err
	}
	fd, err := unix.Socket(unix.AF_INET, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return err
	}
	defer unix.Close(fd)
	lo, err := unix.NewIfreq("lo")
	if err != nil {
		return err
	}
	lo.SetUint16(unix.IFF_UP)
	return unix.IoctlIfreq(fd, unix.SIOCSIFFLAGS, lo)
}

// killOrphans kills and reaps the rest of the sandbox's pid namespace, of which this is process 1.
func killOrphans() {
	for {
		_ = unix.Kill(-1, unix.SIGKILL)
		if _, err := unix.Wait4(-1, nil, 0, nil); errors.Is(err, unix.ECHILD) {
			return
		}
	}
}
