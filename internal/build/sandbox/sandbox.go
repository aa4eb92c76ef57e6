// Package sandbox runs commands inside a tree, without privilege.
//
// A sandbox is a second copy of the running binary, which is process 1 of new
// user, mount, pid, network, IPC and UTS namespaces. It writes a tree into a
// directory, runs commands chrooted there, and reads back what they changed. When
// its parent goes away, for whatever reason, it removes the directory and exits,
// and the kernel ends its processes and mounts.
//
// It keeps builds from depending on the host or altering it by accident. It does
// not protect against a hostile package or script.
package sandbox

import (
	"context"
	"encoding/gob"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"sync"

	"github.com/nodebake/nodebake/internal/build/tree"
	"github.com/nodebake/nodebake/internal/cache"
)

// InputDir is where commands see the host's directory Options.Input, read-only.
const InputDir = "/run/nodebake-input"

// HostDir holds Options.Files and Options.Mounts. It is in memory, and not part of what the sandbox returns.
const HostDir = "/run/nodebake-host"

// Path is the PATH of commands that set no other.
const Path = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"

// Options configure a sandbox.
type Options struct {
	// Network shares the host's network, resolver and hosts file.
	Network bool
	// Input is a directory of the host to show at InputDir.
	Input string
	// Overrides maps files of the tree to files of the host that stand in for them.
	Overrides map[string]string
	// Files maps paths directly in HostDir to their content, which only root may read.
	Files map[string][]byte
	// Mounts maps paths directly in HostDir to directories of the host, which are shown read-only.
	Mounts map[string]string
	// Emulator, if set, runs the binaries of another architecture. It is in no directory of the sandbox.
	Emulator *Emulator
	// InMemory keeps the root in a tmpfs, which is quicker than the cache's file system and records which files are read.
	InMemory bool
}

// Starter starts a sandbox as Start does, with a cache and an emulator of its choice.
type Starter interface {
	Start(ctx context.Context, entries []tree.Entry, o Options) (*Sandbox, error)
}

// Command is a command to run as the sandbox's root.
type Command struct {
	Args []string
	// Env adds to a small fixed environment; the host's is not passed on.
	Env []string
	// Dir is the working directory. It defaults to /.
	Dir string
	// Shortcuts lets Run use the emulator's shortcuts. They do not work in a further chroot, so they are not for users' commands.
	Shortcuts bool
	// Staged is a tree of new directories that Run adds to the root, and removes after the command.
	// They are on the root's file system, so the command can make hard links to their files.
	Staged []tree.Entry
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

// Start makes a sandbox with entries as its root, which are in walk order.
func Start(ctx context.Context, c *cache.Cache, entries []tree.Entry, o Options) (*Sandbox, error) {
	dir, err := c.TempDir("sandbox")
	if err != nil {
		return nil, fmt.Errorf("start the sandbox: %w", err)
	}
	s := &Sandbox{stderr: &Tail{}, loaded: map[string]*tree.Entry{}}
	s.remember(entries)
	if err := s.spawn(ctx, dir); err != nil {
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

func (s *Sandbox) remember(entries []tree.Entry) {
	for i := range entries {
		s.loaded[entries[i].Path] = &entries[i]
	}
}

// Run runs a command to its end, sending both its outputs to output. Whatever
// it leaves running is then killed.
func (s *Sandbox) Run(ctx context.Context, cmd Command, output io.Writer) error {
	if len(cmd.Staged) > 0 {
		cmd.Staged = cmd.Staged[1:] // The root is there already.
		s.remember(cmd.Staged)
	}
	last, err := s.call(ctx, request{Run: &cmd}, output)
	if err != nil {
		return err
	}
	if last.Exit != 0 {
		return &ExitError{Code: last.Exit}
	}
	return nil
}

// Close ends the sandbox and waits until its files are gone.
func (s *Sandbox) Close() {
	s.closing.Do(func() {
		_, _, _ = s.requests.Close(), s.replies.Close(), s.files.Close()
		_ = s.process.Wait()
	})
}
