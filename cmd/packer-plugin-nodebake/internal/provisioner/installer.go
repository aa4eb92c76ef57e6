// Package provisioner is Packer's provisioner nodebake.
package provisioner

import (
	"bytes"
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/hashicorp/hcl/v2/hcldec"
	"github.com/hashicorp/packer-plugin-sdk/packer"

	"github.com/nodebake/nodebake/cmd/packer-plugin-nodebake/internal/host"
)

// removalPatience bounds the clean-up, which also follows a lost connection or an interrupt.
const removalPatience = time.Minute

// Provisioner installs a bundle on another builder's machine.
type Provisioner struct{ config Config }

// ConfigSpec describes the provisioner block.
func (p *Provisioner) ConfigSpec() hcldec.ObjectSpec { return p.config.FlatMapstructure().HCL2Spec() }

// Prepare is called before the build, and again once its variables are known.
func (p *Provisioner) Prepare(raws ...any) error {
	if err := host.Decode(&p.config, raws); err != nil {
		return err
	}
	return p.config.check(context.Background())
}

// Provision uploads the agent and any local bundle, installs that, and removes the uploads.
func (p *Provisioner) Provision(ctx context.Context, ui packer.Ui, comm packer.Communicator, _ map[string]any) (err error) {
	c, m := &p.config, machine{comm, ui}
	agent, arch, err := c.agent(ctx)
	if err != nil {
		return err
	}
	digest, err := c.digest()
	if err != nil {
		return err
	}
	// Not /tmp, which may be in memory.
	dir := path.Join(cmp.Or(c.RemoteFolder, "/var/tmp"), "nodebake-"+rand.Text())
	if err := m.run(ctx, "prepare the machine", fmt.Sprintf(
		`[ "$(uname -m)" = %[1]s ] || { echo "the machine is $(uname -m), and the agent is for %[1]s" >&2; exit 1; }; mkdir -m 700 %s`, arch, quote(dir))); err != nil {
		return err
	}
	defer func() {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), removalPatience)
		defer cancel()
		err = errors.Join(err, m.run(ctx, "remove "+dir, "rm -rf "+quote(dir)))
	}()

	program, sources := path.Join(dir, "nodebake-agent"), c.URLs
	if err := comm.Upload(program, bytes.NewReader(agent), nil); err != nil {
		return fmt.Errorf("upload the agent: %w", err)
	}
	if err := m.run(ctx, "prepare the agent", fmt.Sprintf(
		`chmod 700 %[1]s && [ -x %[1]s ] || { echo "programs cannot run from this folder; name another with remote_folder" >&2; exit 1; }`, quote(program))); err != nil {
		return err
	}
	if c.Bundle != "" {
		sources = []string{path.Join(dir, "bundle.tar.zst")}
		if err := m.upload(c.Bundle, sources[0]); err != nil {
			return fmt.Errorf("upload %s: %w", c.Bundle, err)
		}
	}
	script := path.Join(dir, "install.sh")
	if err := comm.Upload(script, strings.NewReader(c.installScript(program, sources, digest)), nil); err != nil {
		return fmt.Errorf("upload the install's settings: %w", err)
	}
	ui.Say("Installing the bundle")
	return m.run(ctx, "nodebake-agent install", c.asRoot(script))
}

// installScript installs the bundle. It is a file because sudo logs its arguments,
// and a proxy's password or a signed URL would stay in the image with that log.
func (c *Config) installScript(program string, sources []string, digest string) string {
	// Not env, which would take a program whose path holds "=" for one more variable.
	var exports string
	for _, name := range slices.Sorted(maps.Keys(c.Env)) {
		exports += "export " + quote(name+"="+c.Env[name]) + "\n"
	}
	words := []string{"exec", quote(program), "install", "--sha256", digest}
	for _, source := range sources {
		words = append(words, "--bundle", quote(source))
	}
	return exports + strings.Join(words, " ") + "\n"
}

// asRoot is the command that runs a script as root.
func (c *Config) asRoot(script string) string {
	return fmt.Sprintf(`set -- sh %s; if [ "$(id -u)" = 0 ]; then "$@"; else %s "$@"; fi`, quote(script), cmp.Or(c.SudoCommand, "sudo -n"))
}

func quote(word string) string { return "'" + strings.ReplaceAll(word, "'", `'\''`) + "'" }

type machine struct {
	comm packer.Communicator
	ui   packer.Ui
}

// run shows the output of a command that should succeed.
func (m machine) run(ctx context.Context, action, line string) error {
	cmd := &packer.RemoteCmd{Command: line}
	if err := cmd.RunWithUi(ctx, m.comm, m.ui); err != nil {
		return fmt.Errorf("%s: %w", action, err)
	}
	switch status := cmd.ExitStatus(); status {
	case 0:
		return nil
	case packer.CmdDisconnect:
		return fmt.Errorf("%s: the connection to the machine was lost", action)
	default:
		return fmt.Errorf("%s: exit status %d; its output is above", action, status)
	}
}

func (m machine) upload(local, remote string) error {
	f, err := os.Open(local)
	if err != nil {
		return err
	}
	defer f.Close()
	info, err := f.Stat()
	if err != nil {
		return err
	}
	m.ui.Say("Uploading " + local)
	content := m.ui.TrackProgress(filepath.Base(local), 0, info.Size(), f)
	defer content.Close()
	return m.comm.Upload(remote, content, &info)
}
