package sandbox

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"sync"
	"syscall"
	"time"
)

// Streams are a command's input and outputs. Each may be nil.
type Streams struct {
	Stdin          io.Reader
	Stdout, Stderr io.Writer
}

// The pipes of a command, in the order in which they go to the sandbox.
const (
	stdinPipe = iota
	stdoutPipe
	stderrPipe
	statusPipe // carries one byte, the exit status
	pipeCount
)

const (
	// lateOutput is how long output is awaited from what a command left running, such as a tee.
	lateOutput = time.Second
	// pipeLimit is the most that Linux lets a pipe hold by default.
	pipeLimit = 1 << 20
)

// Exec runs a command as a login to a machine would, and returns its exit status.
// Unlike Run it may be called by many goroutines, its context ends only this
// command, and /run and what the command leaves running last until the next Run or read.
func (s *Sandbox) Exec(ctx context.Context, cmd Command, std Streams) (int, error) {
	if ctx.Err() != nil {
		return 0, context.Cause(ctx)
	}
	pid, pipes, err := s.spawnCommand(ctx, cmd)
	if err != nil {
		return 0, err
	}
	defer pipes[statusPipe].Close()
	defer pipes[stdinPipe].Close()
	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	defer context.AfterFunc(ctx, func() { _, _ = s.call(context.WithoutCancel(ctx), request{Kill: pid}, io.Discard) })()

	// Nothing waits for this: a command may end before its input does.
	go func() {
		defer pipes[stdinPipe].Close()
		if std.Stdin == nil {
			return
		}
		_, err := io.Copy(pipes[stdinPipe], std.Stdin)
		if err != nil && !errors.Is(err, syscall.EPIPE) && !errors.Is(err, os.ErrClosed) {
			fail(err)
		}
	}()
	var outputs sync.WaitGroup
	var mu sync.Mutex // the two writers may be the same
	outputs.Go(func() { relayOutput(pipes[stdoutPipe], &outputWriter{std.Stdout, &mu, fail}) })
	outputs.Go(func() { relayOutput(pipes[stderrPipe], &outputWriter{std.Stderr, &mu, fail}) })

	var status [1]byte
	_, err = io.ReadFull(pipes[statusPipe], status[:])
	for _, p := range pipes[stdoutPipe:statusPipe] {
		_ = p.SetReadDeadline(time.Now().Add(lateOutput))
	}
	outputs.Wait()
	switch {
	case ctx.Err() != nil:
		return 0, context.Cause(ctx)
	case err != nil:
		return 0, fmt.Errorf("the sandbox ended before the command%s", s.stderr.Quote())
	}
	return int(status[0]), nil
}

// spawnCommand starts a command, and returns this side's end of each of its pipes.
func (s *Sandbox) spawnCommand(ctx context.Context, cmd Command) (pid int, ours []*os.File, err error) {
	var made []*os.File
	defer func() {
		if err != nil {
			closeAll(made)
		}
	}()
	var theirs []int
	for i := range pipeCount {
		our, their, err := os.Pipe()
		if err != nil {
			return 0, nil, err
		}
		if i == stdinPipe {
			our, their = their, our
		}
		defer their.Close()
		// Scripts open /dev/stderr again, and not always as root.
		_ = their.Chmod(0o666)
		made, theirs = append(made, our), append(theirs, int(their.Fd()))
	}
	s.spawning.Lock()
	defer s.spawning.Unlock()
	if _, _, err := s.files.WriteMsgUnix([]byte{0}, syscall.UnixRights(theirs...), nil); err != nil {
		return 0, nil, fmt.Errorf("the sandbox has ended: %w%s", err, s.stderr.Quote())
	}
	last, err := s.call(context.WithoutCancel(ctx), request{Spawn: &cmd}, io.Discard)
	return last.PID, made, err
}

func closeAll(files []*os.File) {
	for _, f := range files {
		_ = f.Close()
	}
}

// relayOutput copies a pipe until its end, or until its deadline and then what it still holds.
func relayOutput(pipe *os.File, w io.Writer) {
	if _, err := io.Copy(w, pipe); errors.Is(err, os.ErrDeadlineExceeded) {
		// A slow writer must not lose what the command itself wrote.
		drain(pipe, w)
	}
	// A process that still holds the pipe would die if it were closed.
	go func() {
		defer pipe.Close()
		_ = pipe.SetReadDeadline(time.Time{})
		_, _ = io.Copy(io.Discard, pipe)
	}()
}

// drain copies what a pipe holds, without waiting for more. One read empties a pipe.
func drain(pipe *os.File, w io.Writer) {
	raw, err := pipe.SyscallConn()
	if err != nil {
		return
	}
	_ = raw.Control(func(fd uintptr) {
		rest := make([]byte, pipeLimit)
		if n, _ := syscall.Read(int(fd), rest); n > 0 {
			_, _ = w.Write(rest[:n])
		}
	})
}

// outputWriter ends the command when its output cannot be written.
type outputWriter struct {
	w    io.Writer
	mu   *sync.Mutex
	fail func(error)
}

func (o *outputWriter) Write(p []byte) (int, error) {
	if o.w == nil {
		return len(p), nil
	}
	o.mu.Lock()
	defer o.mu.Unlock()
	n, err := o.w.Write(p)
	if err != nil {
		o.fail(err)
	}
	return n, err
}
