package builder

import (
	"context"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"strings"

	"github.com/hashicorp/packer-plugin-sdk/packer"

	"github.com/nodebake/nodebake/builder"
)

// communicator lets provisioners reach the sandbox. Where Packer leaves a
// choice, it does what the SSH communicator does, which templates were written for.
type communicator struct {
	// ctx is the build's: the calls that Packer relays carry none.
	ctx     context.Context
	sandbox *builder.Sandbox
	ui      packer.Ui
}

func (c *communicator) Start(_ context.Context, cmd *packer.RemoteCmd) error {
	go func() {
		status, err := c.sandbox.Run(c.ctx, builder.Command{Line: cmd.Command, Stdin: cmd.Stdin, Stdout: cmd.Stdout, Stderr: cmd.Stderr})
		if err != nil {
			// Not packer.CmdDisconnect, which expect_disconnect would take for success.
			status = 255
			if c.ctx.Err() == nil {
				c.ui.Error(err.Error())
			}
		}
		cmd.SetExited(status)
	}()
	return nil
}

func (c *communicator) Upload(name string, content io.Reader, info *os.FileInfo) error {
	mode := fs.FileMode(0o644)
	if info != nil {
		mode = (*info).Mode()
		status, err := c.sandbox.Run(c.ctx, builder.Command{Line: `IFS= read -rd '' name; [[ -d $name ]]`, Stdin: strings.NewReader(name)})
		if err != nil {
			return err
		}
		if status == 0 {
			name = path.Join(name, (*info).Name())
		}
	}
	return c.sandbox.WriteFile(c.ctx, name, content, mode)
}

// UploadDir copies the directory itself, or with a final slash only its content.
func (c *communicator) UploadDir(dst, src string, _ []string) error {
	if !strings.HasSuffix(src, "/") {
		dst = path.Join(dst, filepath.Base(src))
	}
	return c.sandbox.CopyIn(c.ctx, dst, os.DirFS(src))
}

func (c *communicator) Download(name string, w io.Writer) error {
	return c.sandbox.ReadFile(c.ctx, name, w)
}

// DownloadDir copies a directory, or all that a pattern matches, into dst.
func (c *communicator) DownloadDir(src, dst string, _ []string) error {
	var matches strings.Builder
	list := builder.Command{
		Line:  `IFS=; read -rd '' pattern; shopt -s nullglob; for m in $pattern; do printf '%s\0' "$m"; done`,
		Stdin: strings.NewReader(src), Stdout: &matches,
	}
	if _, err := c.sandbox.Run(c.ctx, list); err != nil {
		return err
	}
	if matches.Len() == 0 {
		return fmt.Errorf("nothing in the image matches %s", src)
	}
	for name := range strings.SplitSeq(strings.TrimSuffix(matches.String(), "\x00"), "\x00") {
		if err := c.sandbox.CopyOut(c.ctx, name, dst); err != nil {
			return err
		}
	}
	return nil
}
