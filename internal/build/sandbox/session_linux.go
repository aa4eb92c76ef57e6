package sandbox

import (
	"errors"
	"fmt"
	"os"
	"os/signal"
	"runtime"
	"sync"
	"syscall"

	"golang.org/x/sys/unix"
)

// session is the time from the first Exec to the next request of another kind. The root stays mounted throughout.
type session struct {
	children chan os.Signal
	mu       sync.Mutex       // guards running, and is held to start and to reap a process
	running  map[int]*os.File // each command's status pipe
}

func (r *root) startSession() error {
	if !r.options.Network {
		// This thread starts every command, so they share one loopback.
		runtime.LockOSThread()
		if err := unshareNetwork(); err != nil {
			return fmt.Errorf("create a network namespace: %w", err)
		}
	}
	if err := r.mount(); err != nil {
		r.unmount()
		return err
	}
	s := &session{children: make(chan os.Signal, 1), running: map[int]*os.File{}}
	signal.Notify(s.children, syscall.SIGCHLD)
	go func() {
		for range s.children {
			s.reap()
		}
	}()
	r.session = s
	return nil
}

// spawn starts a command on the pipes that the parent has just sent.
func (r *root) spawn(c Command) (pid int, err error) {
	pipes, err := receivePipes()
	if err != nil {
		return 0, err
	}
	defer closeAll(pipes[:statusPipe])
	defer func() {
		if err != nil {
			_ = pipes[statusPipe].Close()
		}
	}()
	if r.session == nil {
		if err := r.startSession(); err != nil {
			return 0, err
		}
	}
	cmd := r.command(c)
	cmd.Stdin, cmd.Stdout, cmd.Stderr = pipes[stdinPipe], pipes[stdoutPipe], pipes[stderrPipe]
	cmd.SysProcAttr.Setsid = true
	r.session.mu.Lock()
	defer r.session.mu.Unlock()
	if err := cmd.Start(); err != nil {
		return 0, err
	}
	pid = cmd.Process.Pid
	r.session.running[pid] = pipes[statusPipe]
	_ = cmd.Process.Release()
	return pid, nil
}

func receivePipes() ([]*os.File, error) {
	control := make([]byte, unix.CmsgSpace(4*pipeCount))
	_, n, _, _, err := unix.Recvmsg(filesFD, make([]byte, 1), control, unix.MSG_CMSG_CLOEXEC)
	if err != nil {
		return nil, fmt.Errorf("receive a command's pipes: %w", err)
	}
	var pipes []*os.File
	if messages, _ := unix.ParseSocketControlMessage(control[:n]); len(messages) == 1 {
		fds, _ := unix.ParseUnixRights(&messages[0])
		for _, fd := range fds {
			pipes = append(pipes, os.NewFile(uintptr(fd), "pipe"))
		}
	}
	if len(pipes) != pipeCount {
		closeAll(pipes)
		return nil, errors.New("receive a command's pipes: some are missing")
	}
	return pipes, nil
}

// reap collects every process that has ended, orphans too, as process 1 must.
func (s *session) reap() {
	s.mu.Lock()
	defer s.mu.Unlock()
	for s.running != nil {
		var status syscall.WaitStatus
		pid, _ := syscall.Wait4(-1, &status, syscall.WNOHANG, nil)
		if pid <= 0 {
			return
		}
		if pipe := s.running[pid]; pipe != nil {
			_, _ = pipe.Write([]byte{byte(exitStatus(status))})
			_ = pipe.Close()
			delete(s.running, pid)
		}
	}
}

// kill ends a command that is still running, with its process group.
func (s *session) kill(pid int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.running[pid] != nil {
		_ = unix.Kill(-pid, unix.SIGKILL)
	}
}

// endSession ends every process, so that the files stop changing.
func (r *root) endSession() {
	s := r.session
	if s == nil {
		return
	}
	signal.Stop(s.children)
	close(s.children)
	s.mu.Lock()
	defer s.mu.Unlock()
	killOrphans()
	for _, pipe := range s.running {
		_ = pipe.Close()
	}
	s.running, r.session = nil, nil
	r.unmount()
}
