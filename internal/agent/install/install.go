// Package install puts a bundle on a running Debian or Ubuntu machine.
//
// It can be killed at any point and run again. The manifest comes last, so a
// machine that has one has all the rest.
package install

import (
	"archive/tar"
	"context"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/url"
	"strings"
	"syscall"
	"time"

	"github.com/nodebake/nodebake/internal/agent/fault"
	"github.com/nodebake/nodebake/internal/agent/host"
	"github.com/nodebake/nodebake/internal/spec/bundle"
)

// Options say what to install, and how.
type Options struct {
	// Host must be a running machine, and the caller must hold the agent's lock.
	Host *host.Host
	// Sources are files or URLs of one bundle, to try in order. A URL needs SHA256.
	Sources []string
	SHA256  string
	// Cache, if set, is a folder in which a download stays.
	Cache string
	// Proxy and RootCAs, if set, replace the environment's and the system's for the download.
	Proxy   func(*http.Request) (*url.URL, error)
	RootCAs *x509.CertPool
	// Start also starts the units that the next boot would, for a machine that is to be a node in this one.
	Start bool
	// Exec runs a program and logs its output, the end of which is in its error.
	Exec func(ctx context.Context, name string, c host.Command) error
	// Pause is the time between tries at apt's locks, and before the first retry of a download.
	Pause time.Duration
	Log   *slog.Logger
}

// installer is one install.
type installer struct {
	Options
	index *bundle.Index
	// reader is at member, which is nil after the last.
	reader   *bundle.Reader
	member   *tar.Header
	progress progress
	// staged are the bundle's entries in the temporary folders, and whether this run wrote them.
	staged map[string]bool
	// stale are the commands that bring what the new files feed up to date.
	stale []string
}

// Run installs a bundle, unless the machine has that very one.
func Run(ctx context.Context, o Options) error {
	in := &installer{Options: o, staged: map[string]bool{}}
	err := in.run(ctx)
	switch f := fault.From(err); {
	case err == nil:
		return nil
	case ctx.Err() != nil:
		return fault.New(fault.Other, "interrupted").WithHint("run it again to go on")
	case errors.Is(err, syscall.ENOSPC):
		return fault.New(fault.Unfit, "%w", err).WithHint("make room, or give the machine a larger disk, and run it again")
	case f.Code == fault.Other:
		return fault.New(fault.Install, "%w", err).WithHint("mend the cause and run it again; it goes on where it stopped")
	}
	return err
}

func (in *installer) run(ctx context.Context) error {
	in.SHA256 = strings.ToLower(in.SHA256)
	if err := in.checkSources(); err != nil {
		return err
	}
	if err := in.checkSystem(); err != nil {
		return err
	}
	if in.SHA256 == "" {
		if err := in.learnDigest(ctx); err != nil {
			return err
		}
	}
	if installed := in.manifest(); installed != nil && installed.Bundle == in.SHA256 {
		in.Log.Info("this bundle is installed already", "sha256", in.SHA256)
		return in.tidy()
	}
	if err := in.checkUnused(); err != nil {
		return err
	}
	file, err := in.obtain(ctx)
	if err != nil {
		return err
	}
	defer file.Close()
	if in.reader, err = bundle.NewReader(ctx, file); err != nil {
		return fault.New(fault.Bundle, "%w", err)
	}
	defer in.reader.Close()
	in.index = in.reader.Index

	for _, stage := range []func(context.Context) error{
		in.checkFit,
		in.begin,
		in.installAgent,
		in.installPackages,
		in.learnRuntime,
		in.installFiles,
		in.runScripts,
		in.settleFiles,
		in.startRuntime,
		in.importImages,
		in.switchUnits,
		in.forgetIdentity,
		in.writeManifest,
	} {
		if err := stage(ctx); err != nil {
			return err
		}
	}
	in.Log.Info("the bundle is installed", "name", in.index.Manifest.Name, "sha256", in.SHA256)
	return in.tidy()
}

func (in *installer) advance() (err error) {
	if in.member, err = in.reader.Next(); errors.Is(err, io.EOF) {
		return nil
	} else if err != nil {
		return fault.New(fault.Bundle, "%w", err)
	}
	return nil
}

// each calls use for the members from here on, as long as they have a prefix, with the rest of their names.
func (in *installer) each(prefix string, use func(rest string) error) error {
	for in.member != nil && strings.HasPrefix(in.member.Name, prefix) {
		if err := use(in.member.Name[len(prefix):]); err != nil {
			return err
		}
		if err := in.advance(); err != nil {
			return err
		}
	}
	return nil
}

func (in *installer) systemctl(ctx context.Context, args ...string) error {
	if err := in.Host.Run(ctx, append([]string{"systemctl"}, args...)...); err != nil {
		return fault.New(fault.Unit, "%w", err).WithHint("read \"journalctl -e\", and run it again")
	}
	return nil
}

func megabytes(n int64) string { return fmt.Sprintf("%d MB", n/1e6) }
