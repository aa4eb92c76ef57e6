package builder

import (
	"context"
	"errors"
	"io"
	"os"

	"github.com/hashicorp/packer-plugin-sdk/packer"
)

// provisionWithoutSandbox runs the provisioners of a build that makes only a bundle, and so
// has no sandbox. Those that stay on the host work, and any other fails the build.
func (b *Builder) provisionWithoutSandbox(ctx context.Context, ui packer.Ui, hook packer.Hook) error {
	ctx, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	return b.provision(ctx, ui, hook, noSandbox(stop))
}

// noSandbox is a communicator that ends the build, since the shell provisioner would try again for minutes.
type noSandbox context.CancelCauseFunc

func (r noSandbox) fail() error {
	err := errors.New("a bundle cannot hold what provisioners change; use the recipe's files and run, or add a disk format")
	r(err)
	return err
}

func (r noSandbox) Start(context.Context, *packer.RemoteCmd) error { return r.fail() }
func (r noSandbox) Upload(string, io.Reader, *os.FileInfo) error   { return r.fail() }
func (r noSandbox) UploadDir(string, string, []string) error       { return r.fail() }
func (r noSandbox) Download(string, io.Writer) error               { return r.fail() }
func (r noSandbox) DownloadDir(string, string, []string) error     { return r.fail() }
