package builder

import (
	"context"
	"errors"
	"io"
	"os"

	"github.com/hashicorp/packer-plugin-sdk/packer"
)

// provisionNothing runs the provisioners of a build that makes only a bundle, and so
// has no sandbox. Those that stay on the host work, and any other fails the build.
func (b *Builder) provisionNothing(ctx context.Context, ui packer.Ui, hook packer.Hook) error {
	ctx, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	return b.provision(ctx, ui, hook, refusal(stop))
}

// refusal is a communicator that ends the build, since the shell provisioner would try again for minutes.
type refusal context.CancelCauseFunc

func (r refusal) refuse() error {
	err := errors.New("a bundle cannot hold what provisioners change; use the recipe's files and run, or add a disk format")
	r(err)
	return err
}

func (r refusal) Start(context.Context, *packer.RemoteCmd) error { return r.refuse() }
func (r refusal) Upload(string, io.Reader, *os.FileInfo) error   { return r.refuse() }
func (r refusal) UploadDir(string, string, []string) error       { return r.refuse() }
func (r refusal) Download(string, io.Writer) error               { return r.refuse() }
func (r refusal) DownloadDir(string, string, []string) error     { return r.refuse() }
