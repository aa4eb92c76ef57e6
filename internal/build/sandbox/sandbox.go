// Package sandbox runs programs inside a tree, without privilege.
//
// A sandbox is a second copy of the running program, which is process 1 of new
// user, mount, pid, network, IPC and UTS namespaces. It writes a tree into a
// folder, runs commands chrooted there, and reads back what they changed. When
// its parent goes away, for whatever reason, it removes the folder and exits,
// and the kernel ends its processes and mounts.
//
// It keeps builds from depending on the host or altering it by accident. It is
// no defence against a hostile package or script.
package sandbox

import (
	"context"
	"encoding/gob"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"sync"
	"syscall"

	"github.com/nodebake/nodebake/internal/build/tree"
	"github.com/nodebake/nodebake/internal/cache"
)

// InputDir is where commands see the host's folder Options.Input, read-only.
const InputDir = "/run/nodebake-input"

// LentDir holds Options.Files and Options.Mounts. It is in memory, and no part of what the sandbox returns.
const LentDir = "/run/nodebake-host"

// Options configure a sandbox.
type Options struct {
	// Network shares the host's network, resolver and hosts file.
	Network bool
	// Input is a folder of the host to show at InputDir.
	Input string
	// Overrides maps files of the tree to files of the host that stand in for them.
	Overrides map[string]string
	// Files maps paths directly in LentDir to their content, which only root may read.
	Files map[string][]byte
	// Mounts maps paths directly in LentDir to directories of the host, which are shown read-only.
	Mounts map[string]string
}

// Command is a program to run as the sandbox's root.
type Command struct {
	Args []string
	// Env adds to a small fixed environment; the host's is not passed on.
	Env []string
	// Dir is the working folder. It defaults to /.
	Dir string
}

// ExitError reports a command that ran and failed.
type ExitError struct{ Code int }

func (e *ExitError) Error() string { return fmt.Sprintf("exit status %d", e.Code) }

// Sandbox is a running sandbox. Only Exec is safe for concurrent use.
type Sandbox struct {
	process  *exec.Cmd
	requests *os.File
	replies  *os.File
	enc      *gob.Encoder
	dec      *gob.Decoder
	stderr   *Tail
	loaded   map[string]*tree.Entry

	// files carries the pipes of Exec's commands.
	files *net.UnixConn
	// calling is held from a request to its last reply, and spawning from sending pipes until then.
	calling, spawning sync.Mutex
	closing           sync.Once
}

// Start makes a sandbox whose root holds entries, which are in walk order.
func Start(ctx context.Context, c *cache.Cache, entries []tree.Entry, o Options) (*Sandbox, error) {
	dir, err := c.TempDir("sandbox")
	if err != nil {
		return nil, fmt.Errorf("start the sandbox: %w", err)
	}
	s := &Sandbox{stderr: &Tail{}, loaded: map[string]*tree.Entry{}}
	for i := range entries {
		s.loaded[entries[i].Path] = &entries[i]
	}
	if err := s.spawn(ctx); err != nil {
		return nil, err
	}
	s.enc, s.dec = gob.NewEncoder(s.requests), gob.NewDecoder(s.replies)
	load := &loadRequest{Root: dir, Entries: entries, Options: o, Leftovers: c.Leftovers()}
	if _, err := s.call(ctx, request{Load: load}, io.Discard); err != nil {
		s.Close()
		return nil, fmt.Errorf("start the sandbox: %w", err)
	}
	return s, nil
}

// Run runs a command to its end, sending both its outputs to output. Whatever
// it leaves running is then killed.
func (s *Sandbox) Run(ctx context.Context, cmd Command, output io.Writer) error {
	last, err := s.call(ctx, request{Run: &cmd}, output)
	if err == nil && last.Exit != 0 {
		return &ExitError{Code: last.Exit}
	}
	return err
}

// Close ends the sandbox and waits until its files are gone.
func (s *Sandbox) Close() {
	s.closing.Do(func() {
		_, _, _ = s.requests.Close(), s.replies.Close(), s.files.Close()
		_ = s.process.Wait()
	})
}

// call sends a request and copies what comes back to w, up to the last reply.
func (s *Sandbox) call(ctx context.Context, req request, w io.Writer) (reply, error) {
	s.calling.Lock()
	defer s.calling.Unlock()
	defer context.AfterFunc(ctx, func() { _, _ = s.requests.Close(), s.replies.Close() })()
	err := s.enc.Encode(req)
	for err == nil {
		var r reply
		if err = s.dec.Decode(&r); err != nil {
			break
		}
		if r.Last {
			return r, r.failure()
		}
		if _, err := w.Write(r.Data); err != nil {
			return reply{}, err
		}
	}
	if ctx.Err() != nil {
		return reply{}, context.Cause(ctx)
	}
	s.Close()
	return reply{}, fmt.Errorf("the sandbox ended early (%s)%s", s.process.ProcessState, s.stderr.Quote())
}

// request is one message to the sandbox; one field is set.
type request struct {
	Load *loadRequest
	Run  *Command
	Read *readRequest
	// Spawn starts a command of Exec's, and Kill names one by its reply's PID.
	Spawn *Command
	Kill  int
}

type readRequest struct{ All bool }

type loadRequest struct {
	Root      string
	Entries   []tree.Entry
	Options   Options
	Leftovers []string
}

// reply is a piece of output, or the end of a request.
type reply struct {
	Data []byte

	Last    bool
	Error   string
	Errno   syscall.Errno
	Exit    int
	PID     int
	Deleted []string
}

// remoteError keeps the errno of a failure in the sandbox, so that a full disk is still known as one.
type remoteError struct {
	text  string
	errno syscall.Errno
}

func (e *remoteError) Error() string { return e.text }

func (e *remoteError) Is(target error) bool { return e.errno != 0 && errors.Is(e.errno, target) }

func (r *reply) failure() error {
	if r.Error == "" {
		return nil
	}
	return &remoteError{text: r.Error, errno: r.Errno}
}
