// Package install puts a bundle on a running Debian or Ubuntu machine.
//
// It can be killed at any point and run again. The manifest is written last, so
// a machine that has one has everything else.
package install

import (
	"context"
	"crypto/x509"
	"errors"
	"log/slog"
	"net/http"
	"net/url"
	"strings"
	"syscall"
	"time"

	"github.com/nodebake/nodebake/internal/agent/fault"
	"github.com/nodebake/nodebake/internal/agent/host"
	"github.com/nodebake/nodebake/internal/agent/image"
	"github.com/nodebake/nodebake/internal/spec/paths"
)

// Options say what to install, and how.
type Options struct {
	// Host must be a running machine, and the caller must hold the agent's lock.
	Host *host.Host
	// Sources are files or URLs of one bundle, which are tried in order. A URL needs SHA256.
	Sources []string
	SHA256  string
	// Cache, if set, is a directory in which a download is kept.
	Cache string
	// Proxy and RootCAs, if set, replace the environment's and the system's for the download.
	Proxy   func(*http.Request) (*url.URL, error)
	RootCAs *x509.CertPool
	// Start also starts the units that the next boot would, for a machine that becomes a node in this boot.
	Start bool
	Exec  ExecFunc
	// RetryDelay is the delay before the first retry of a download, or of a command that finds apt's lock taken.
	RetryDelay time.Duration
	Log        *slog.Logger
}

// ExecFunc runs a command and logs its output under name. Its error quotes the end of that output.
type ExecFunc = func(ctx context.Context, name string, c host.Command) error

// Run installs a bundle, unless the machine already has that one.
func Run(ctx context.Context, o Options) error {
	err := run(ctx, o)
	switch {
	case err == nil:
		return nil
	case ctx.Err() != nil:
		return fault.New(fault.Other, "interrupted").WithHint("run it again to resume")
	case errors.Is(err, syscall.ENOSPC):
		return fault.New(fault.Unfit, "%w", err).WithHint("free some space, or give the machine a larger disk, and run it again")
	case fault.From(err).Code == fault.Other:
		return fault.New(fault.Install, "%w", err).WithHint("fix the cause and run it again; it resumes where it stopped")
	}
	return err
}

func run(ctx context.Context, o Options) error {
	o.SHA256 = strings.ToLower(o.SHA256)
	if err := validateSources(o.Sources, o.SHA256); err != nil {
		return err
	}
	if err := checkSystem(o.Host); err != nil {
		return err
	}
	if o.SHA256 == "" {
		digest, err := verifyFile(ctx, o.Sources[0])
		if err != nil {
			return err
		}
		o.SHA256 = digest
	}
	if installed, err := image.ReadManifest(o.Host); err == nil && installed.Bundle == o.SHA256 {
		o.Log.Info("this bundle is installed already", "sha256", o.SHA256)
		return removeLeftovers(o)
	}
	if err := checkUnused(o.Host); err != nil {
		return err
	}

	file, err := openBundle(ctx, o)
	if err != nil {
		return err
	}
	defer file.Close()
	a, err := openArchive(ctx, file)
	if err != nil {
		return err
	}
	defer a.Close()
	if err := apply(ctx, o, a); err != nil {
		return err
	}
	o.Log.Info("the bundle is installed", "name", a.Index.Manifest.Name, "sha256", o.SHA256)
	return removeLeftovers(o)
}

// apply changes the machine. Its steps read the archive's members in order.
func apply(ctx context.Context, o Options, a *archive) error {
	h, index := o.Host, a.Index
	if err := checkFit(h, index, o.SHA256); err != nil {
		return err
	}
	p, err := startProgress(h, o.SHA256)
	if err != nil {
		return err
	}
	files := newExtractor(h, a, p, o.Log)
	packages := apt{host: h, exec: o.Exec, retryDelay: o.RetryDelay, log: o.Log}

	for _, step := range []func() error{
		func() error { return removeManifest(h) },
		files.extractAgent,
		func() error { return installPackages(ctx, packages, files, p, index.Packages) },
		func() error { return resolveComponents(ctx, h, index.Manifest) },
		func() error { return files.extractRoot(ctx) },
		func() error { return runScripts(ctx, h, o.Exec, p, index.Run, o.Log) },
		func() error { return files.finish(ctx) },
		// Again, since a file or a script may have brought another version.
		func() error { return resolveComponents(ctx, h, index.Manifest) },
		func() error { return restartContainerd(ctx, h, o.Log) },
		func() error { return importImages(ctx, h, o.Exec, a, o.Log) },
		func() error { return configureUnits(ctx, h, index.Units, o.Start) },
		func() error {
			if o.Start {
				return nil // the machine is to be a node, and not an image
			}
			return resetIdentity(h, p.Absent)
		},
		func() error { return writeManifest(ctx, h, index.Manifest, o.SHA256) },
	} {
		if err := step(); err != nil {
			return err
		}
	}
	return nil
}

// removeLeftovers removes what only an install needs.
func removeLeftovers(o Options) error {
	err := errors.Join(o.Host.RemoveAll(workDir), o.Host.RemoveAll(paths.StagedBundle))
	if o.Cache == "" {
		err = errors.Join(err, o.Host.RemoveAll(defaultCacheDir))
	}
	return err
}
