package builder

import (
	"context"
	"fmt"
	"io"
	"io/fs"
	"strings"

	"github.com/nodebake/nodebake/internal/build/bake"
	"github.com/nodebake/nodebake/internal/build/hostfiles"
	"github.com/nodebake/nodebake/internal/build/sandbox"
)

// Sandbox is an image under construction, as BuildOptions.Provision gets it.
// It starts when it is first used, and may be used by many goroutines.
//
// Everything happens as root, in /root, with the host's network unless the
// build is offline. Processes in the background last until the callback returns.
type Sandbox struct {
	exec bake.Exec
	host hostfiles.Build
}

// Command is a command line for bash, with its input and outputs, each of which may be nil.
type Command struct {
	Line           string
	Stdin          io.Reader
	Stdout, Stderr io.Writer
}

func (o BuildOptions) provision(in bake.Input) bake.Provision {
	if o.Provision == nil {
		return nil
	}
	return func(ctx context.Context, exec bake.Exec) error { return o.Provision(ctx, &Sandbox{exec, in.Host()}) }
}

// Run runs a command to its end and returns its exit status. A status other than 0 is not an error.
func (s *Sandbox) Run(ctx context.Context, c Command) (int, error) {
	return s.exec(ctx, []string{"/bin/bash", "-c", c.Line}, sandbox.Streams{Stdin: c.Stdin, Stdout: c.Stdout, Stderr: c.Stderr})
}

// WriteFile writes a file, whose folder must exist. If the file is new, it gets mode less the umask 022.
func (s *Sandbox) WriteFile(ctx context.Context, name string, content io.Reader, mode fs.FileMode) error {
	const script = `[[ -e $1 ]] || { : >"$1"; chmod -- "$2" "$1"; }; exec cat >"$1"`
	return s.script(ctx, "write "+name, content, nil, script, name, fmt.Sprintf("%o", mode.Perm()&^0o022))
}

// ReadFile copies a file's content to w.
func (s *Sandbox) ReadFile(ctx context.Context, name string, w io.Writer) error {
	return s.script(ctx, "read "+name, nil, w, `exec cat <"$1"`, name)
}

// script runs a script that should succeed. Files are copied by the image's own
// programs, because only inside it do its links lead where they should.
func (s *Sandbox) script(ctx context.Context, action string, in io.Reader, out io.Writer, script string, args ...string) error {
	var complaint sandbox.Tail
	args = append([]string{"/bin/bash", "-ec", script, "bash"}, args...)
	status, err := s.exec(ctx, args, sandbox.Streams{Stdin: in, Stdout: out, Stderr: &complaint})
	switch {
	case err != nil:
		return fmt.Errorf("%s: %w", action, err)
	case status != 0:
		return fmt.Errorf("%s: exit status %d%s", action, status, strings.ReplaceAll(complaint.Quote(), "bash: line 1: ", ""))
	}
	return nil
}
