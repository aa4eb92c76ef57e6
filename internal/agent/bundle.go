package agent

import (
	"context"
	"crypto/x509"
	"fmt"
	"io"
	"strings"

	"github.com/nodebake/nodebake/internal/agent/fault"
	"github.com/nodebake/nodebake/internal/agent/host"
	"github.com/nodebake/nodebake/internal/agent/install"
	"github.com/nodebake/nodebake/internal/agent/platform"
	"github.com/nodebake/nodebake/internal/agent/redact"
	"github.com/nodebake/nodebake/internal/spec/userdata"
	"github.com/nodebake/nodebake/internal/yamldoc"
	"github.com/nodebake/nodebake/manifests"
)

// Install puts a bundle on the machine, from the first of sources that has it. It
// uses the Host, Cache and Log of opts, and leaves no status: the machine is no node yet.
func Install(ctx context.Context, opts Options, sources []string, sha256 string) error {
	return (&agent{Options: opts, pace: usualPace()}).installAlone(ctx, sources, sha256)
}

func (a *agent) installAlone(ctx context.Context, sources []string, sha256 string) error {
	unlock, err := lock(a.Host)
	if err != nil {
		return err
	}
	defer unlock()
	return install.Run(ctx, a.installOptions(sources, sha256))
}

func (a *agent) installOptions(sources []string, sha256 string) install.Options {
	return install.Options{Host: a.Host, Sources: sources, SHA256: sha256, Cache: a.Cache, Exec: a.execLogged, RetryDelay: a.pace.backoff, Log: a.Log}
}

// execLogged runs a program behind the config's proxy. c.Stdout, if set, gets a copy of all that it prints.
func (a *agent) execLogged(ctx context.Context, name string, c host.Command) error {
	out := &hookOutput{emit: func(line string) string {
		line = redact.All(a.redact(line), nil)
		a.Log.Info(name, "output", line)
		return line
	}}
	var both io.Writer = out
	if c.Stdout != nil {
		both = io.MultiWriter(out, c.Stdout)
	}
	c.Env, c.Stdout, c.Stderr = append(a.proxyEnv(), c.Env...), both, both
	err := a.Host.Exec(ctx, c)
	if last := out.end(); err != nil {
		return fmt.Errorf("%s: %w; %s", name, err, last)
	}
	return nil
}

// installBundle does nothing unless the manifest is missing and the config allows that.
func (a *agent) installBundle(ctx context.Context) error {
	if a.Host.Exists(manifests.ManifestPath) {
		return nil
	}
	if err := a.peekAtConfig(ctx); err != nil || a.config == nil || len(a.config.Bundle.URLs) == 0 {
		return err
	}
	// The later steps read it in the usual way.
	defer func() { a.config, a.userData = nil, nil }()
	if !a.acting() {
		return fault.New(fault.NoManifest, "this machine has no manifest, and a bundle is installed only by a real run on a running machine").
			WithHint("leave out --root, --dry-run and --target, or first run \"nodebake-agent install\"")
	}
	o := a.installOptions(a.config.Bundle.URLs, a.config.Bundle.SHA256)
	if o.Start = true; len(a.proxyEnv()) > 0 {
		o.Proxy = a.proxyFunc()
	}
	// The bundle's server or apt's may need them. The install restarts containerd.
	if len(a.config.TrustedCAs) > 0 {
		all, err := a.addCAs()
		if err == nil {
			err = a.Host.WriteFile(caBundle, all, 0o644)
		}
		if err != nil {
			return err
		}
		o.RootCAs = x509.NewCertPool()
		o.RootCAs.AppendCertsFromPEM(all)
	}
	return install.Run(ctx, o)
}

// peekAtConfig sets the config if the user data has one that sets requireBaked. It changes nothing
// and passes over all else, so that a machine that is not meant to install anything fails for its missing manifest.
func (a *agent) peekAtConfig(ctx context.Context) (err error) {
	var found platform.UserData
	a.config = nil
	if a.Config != "" {
		found, err = platform.Load(ctx, a.Config)
	} else if err = a.choosePlatform(ctx); err == nil {
		found, err = a.platform.UserData(ctx)
	}
	if err != nil && (fault.From(err).Retryable || ctx.Err() != nil) {
		return err
	} else if err != nil {
		a.Log.Warn("there is no telling whether the config names a bundle", "error", a.redact(err.Error()))
	}
	parts, _ := userdata.Unpack(found.Data)
	for _, p := range parts {
		if p.Kind == userdata.NodeConfig && maySetRequireBaked(p.Data) {
			return a.useConfig(platform.UserData{Data: p.Data, Source: strings.TrimSuffix(found.Source+", "+p.Name, ", ")})
		}
	}
	return nil
}

// maySetRequireBaked is true of broken YAML too, so that its syntax error is what gets reported.
func maySetRequireBaked(config []byte) bool {
	doc, problem := yamldoc.Parse(config)
	if problem != nil {
		return !problem.IsEmpty()
	}
	_, set := doc.TopLevel()["requireBaked"]
	return set
}

// fromBundle reports whether the machine's system is someone else's. Then it has its own
// way to a network, the time and its owner's keys, and the agent changes only what the config names.
func (a *agent) fromBundle() bool { return a.manifest != nil && a.manifest.Bundle != "" }
