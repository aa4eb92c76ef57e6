package sandbox

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/nodebake/nodebake/internal/usage"
)

const userNamespaceHelp = `
    nodebake installs packages in a user namespace. To allow those, run as root whichever applies:
      sysctl -w user.max_user_namespaces=15000
      sysctl -w kernel.unprivileged_userns_clone=1                (Debian)
      sysctl -w kernel.apparmor_restrict_unprivileged_userns=0    (Ubuntu 24.04 and later)
    In Docker or Podman, start the container with --privileged.`

var errNoExec = errors.New("the cache is on a file system that is mounted noexec; choose another directory")

// spawn starts the sandbox's process, for a root in dir, and maps its ids.
func (s *Sandbox) spawn(ctx context.Context, dir string) error {
	var fsInfo unix.Statfs_t
	if err := unix.Statfs(dir, &fsInfo); err == nil && fsInfo.Flags&unix.ST_NOEXEC != 0 {
		return usage.WithHint(errNoExec, usage.Cache)
	}
	theirRequests, requests, err := os.Pipe()
	if err != nil {
		return err
	}
	defer theirRequests.Close()
	replies, theirReplies, err := os.Pipe()
	if err != nil {
		return errors.Join(err, requests.Close())
	}
	defer theirReplies.Close()
	files, theirFiles, err := socketPair()
	if err != nil {
		return errors.Join(err, requests.Close(), replies.Close())
	}
	defer theirFiles.Close()
	s.requests, s.replies, s.files = requests, replies, files
	s.process = &exec.Cmd{
		Path: "/proc/self/exe", Args: []string{waitingName}, Env: []string{}, Dir: "/",
		Stderr: s.stderr, ExtraFiles: []*os.File{theirRequests, theirReplies, theirFiles},
		SysProcAttr: &syscall.SysProcAttr{
			// In a session of its own it outlives Ctrl-C for long enough to clean up.
			Setsid: true,
			Cloneflags: syscall.CLONE_NEWUSER | syscall.CLONE_NEWNS | syscall.CLONE_NEWPID |
				syscall.CLONE_NEWIPC | syscall.CLONE_NEWUTS,
		},
	}
	if err := s.process.Start(); err != nil {
		_, _, _ = requests.Close(), replies.Close(), files.Close()
		// The kernel says ENOSPC for "too many namespaces", which must not be mistaken for a full disk.
		if errors.Is(err, syscall.ENOSPC) {
			err = errors.New("the limit on them is reached")
		}
		return fmt.Errorf("cannot create a user namespace: %w%s", err, userNamespaceHelp)
	}
	if err := mapIDs(ctx, s.process.Process.Pid); err != nil {
		s.Close()
		return err
	}
	// The process waits for this byte; see init.
	if _, err := requests.Write([]byte{0}); err != nil {
		s.Close()
		return err
	}
	return nil
}

func socketPair() (*net.UnixConn, *os.File, error) {
	fds, err := syscall.Socketpair(syscall.AF_UNIX, syscall.SOCK_STREAM|syscall.SOCK_CLOEXEC, 0)
	if err != nil {
		return nil, nil, err
	}
	ours, theirs := os.NewFile(uintptr(fds[0]), "files"), os.NewFile(uintptr(fds[1]), "files")
	defer ours.Close()
	conn, err := net.FileConn(ours)
	if err != nil {
		return nil, nil, errors.Join(err, theirs.Close())
	}
	return conn.(*net.UnixConn), theirs, nil
}
