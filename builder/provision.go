package builder

import (
	"context"
	"fmt"
	"io"
	"io/fs"
	"path"
	"strings"

	"github.com/nodebake/nodebake/builder/internal/hostcopy"
	"github.com/nodebake/nodebake/internal/build/hostfiles"
	"github.com/nodebake/nodebake/internal/build/sandbox"
	"github.com/nodebake/nodebake/layers"
)

// Sandbox is an image under construction, as BuildOptions.Provision gets it.
// It starts on first use, and is safe for concurrent use.
//
// Everything runs as root, in /root, with the host's network unless the build
// is offline. Background processes last until the callback returns.
type Sandbox struct {
	exec layers.Exec
	host hostfiles.Build
}

// Command is a command line for bash, with its input and outputs, each of which may be nil.
type Command struct {
	Line           string
	Stdin          io.Reader
	Stdout, Stderr io.Writer
}

// Files are copied by the image's own cat and tar, because its symlinks resolve correctly only inside it.
const (
	writeFileScript = `[[ -e $1 ]] || { : >"$1"; chmod -- "$2" "$1"; }; exec cat >"$1"`
	readFileScript  = `exec cat <"$1"`
	// Without --no-unquote, tar would read a backslash in a name as an escape.
	copyInScript = `mkdir -p -m "$2" -- "$1"; exec tar -x --no-unquote -C "$1" ` +
		`--touch --no-same-owner --no-same-permissions --keep-directory-symlink --no-overwrite-dir`
	// tar exits with 1 after a dangling symlink.
	copyOutScript = `stat -L -- "$1/$2" >/dev/null; ` +
		`tar -c --no-unquote -C "$1" --dereference --hard-dereference "./$2" || [[ $? == 1 ]]`

	umask = 0o022
)

// Run runs a command to completion and returns its exit status. A status other than 0 is not an error.
func (s *Sandbox) Run(ctx context.Context, c Command) (int, error) {
	return s.exec(ctx, []string{"/bin/bash", "-c", c.Line}, sandbox.Streams{Stdin: c.Stdin, Stdout: c.Stdout, Stderr: c.Stderr})
}

// WriteFile writes a file in a directory that exists. A new file gets mode, less the umask 022.
func (s *Sandbox) WriteFile(ctx context.Context, name string, content io.Reader, mode fs.FileMode) error {
	return s.script(ctx, "write "+name, content, nil, writeFileScript, name, fmt.Sprintf("%o", mode.Perm()&^umask))
}

// ReadFile copies a file's content to w.
func (s *Sandbox) ReadFile(ctx context.Context, name string, w io.Writer) error {
	return s.script(ctx, "read "+name, nil, w, readFileScript, name)
}

// CopyIn copies files into a directory, which it creates if necessary. The copies belong to root, and have their
// modes less the umask 022. Symlinks among the files are followed, and directories that exist stay as they are.
// Like a recipe's files, it leaves out outputs, locks, caches and version control directories.
func (s *Sandbox) CopyIn(ctx context.Context, dir string, files fs.FS) error {
	action := "copy files to " + dir
	top, err := fs.Stat(files, ".")
	if err != nil {
		return fmt.Errorf("%s: %w", action, err)
	}
	list, err := s.host.List(ctx, files, hostfiles.Options{FollowLinks: true})
	if err != nil {
		return fmt.Errorf("%s: %w", action, err)
	}
	archive := hostcopy.Pack(files, list)
	defer archive.Close()
	return s.script(ctx, action, archive, nil, copyInScript, dir, fmt.Sprintf("%o", top.Mode().Perm()&^umask|0o700))
}

// CopyOut copies a file or directory, under its own name, into a directory on the host, which it
// creates if necessary. Symlinks are followed. Dangling symlinks and special files are left out.
func (s *Sandbox) CopyOut(ctx context.Context, name, hostDir string) error {
	name = path.Clean(name)
	return hostcopy.Unpack(hostDir, func(archive io.Writer) error {
		return s.script(ctx, "copy "+name+" to "+hostDir, nil, archive, copyOutScript, path.Dir(name), path.Base(name))
	})
}

// script runs a bash script, and returns an error that starts with action unless it succeeds.
func (s *Sandbox) script(ctx context.Context, action string, in io.Reader, out io.Writer, script string, args ...string) error {
	var stderr sandbox.Tail
	args = append([]string{"/bin/bash", "-ec", script, "bash"}, args...)
	status, err := s.exec(ctx, args, sandbox.Streams{Stdin: in, Stdout: out, Stderr: &stderr})
	if err != nil {
		return fmt.Errorf("%s: %w", action, err)
	}
	if status != 0 {
		return fmt.Errorf("%s: exit status %d%s", action, status, strings.ReplaceAll(stderr.Quote(), "bash: line 1: ", ""))
	}
	return nil
}
