package install

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/pelletier/go-toml/v2"

	"github.com/nodebake/nodebake/internal/agent/fault"
	"github.com/nodebake/nodebake/internal/agent/host"
	"github.com/nodebake/nodebake/internal/spec/bundle"
	"github.com/nodebake/nodebake/internal/spec/containerd"
	"github.com/nodebake/nodebake/internal/spec/paths"
	"github.com/nodebake/nodebake/manifests"
)

const (
	runtimeConfig = containerd.ConfigPath
	// formerRuntimeConfig is what the machine had before the first bundle.
	formerRuntimeConfig = runtimeConfig + ".before-nodebake"
)

// setRuntimeConfigAside keeps the machine's config, and refuses to cut containerd off from the store that it has.
func (in *installer) setRuntimeConfigAside(ours []byte) error {
	theirs, _ := in.Host.ReadFile(runtimeConfig)
	if len(theirs) == 0 || bytes.Equal(theirs, ours) {
		return nil
	}
	store := func(config []byte) string {
		var c struct{ Root string }
		_ = toml.Unmarshal(config, &c) // containerd has not started with one that is not TOML
		return path.Clean(cmp.Or(c.Root, storeDir))
	}
	if store(theirs) != store(ours) {
		return fault.New(fault.Unfit, "%s keeps containerd's store in %s, and the bundle's config in %s", runtimeConfig, store(theirs), store(ours)).
			WithHint("mount or link the store at " + store(ours) + ", and take root out of that file")
	}
	if in.Host.Exists(formerRuntimeConfig) {
		return nil
	}
	return in.Host.WriteFile(formerRuntimeConfig, theirs, 0o600)
}

// linkPlugins puts the distribution's CNI plugins where containerd looks, beside any that are there.
func (in *installer) linkPlugins() error {
	if c := in.component("cni-plugins"); c == nil || c.SHA256 != "" {
		return nil
	}
	home := path.Dir(in.find("bridge", "/usr/lib/cni", "/usr/libexec/cni"))
	for _, plugin := range in.Host.Names(home) {
		if name := path.Join(paths.CNIBinDir, plugin); !in.Host.Exists(name) {
			if err := in.Host.Link(path.Join(home, plugin), name); err != nil {
				return err
			}
		}
	}
	return nil
}

func (in *installer) component(name string) *manifests.Component {
	all := in.index.Manifest.Components
	if i := slices.IndexFunc(all, func(c manifests.Component) bool { return c.Name == name }); i >= 0 {
		return &all[i]
	}
	return nil
}

// find returns the path of name in the first folder that has it, or else in the last.
func (in *installer) find(name string, dirs ...string) (found string) {
	for _, dir := range dirs {
		if found = path.Join(dir, name); in.Host.Exists(found) {
			break
		}
	}
	return found
}

// program looks where systemd and containerd do.
func (in *installer) program(name string) string {
	return in.find(name, "/usr/local/sbin", "/usr/local/bin", "/usr/sbin", "/usr/bin")
}

// learnRuntime fills in the components that come from the machine, and refuses those that are too old.
func (in *installer) learnRuntime(ctx context.Context) error {
	for _, part := range []struct {
		name, field  string
		major, minor int
		reason       string
	}{
		{"containerd", "containerd.version", 1, 7, "it cannot pin images"},
		{"runc", "runc.version", 1, 0, "it lacks cgroup v2"},
		{"cni-plugins", "cni.version", 1, 0, "they cannot read a network of CNI 1.0"},
	} {
		c := in.component(part.name)
		if c == nil || c.SHA256 != "" {
			continue
		}
		if err := in.locate(ctx, c); err != nil {
			return err
		}
		var major, minor int
		if _, err := fmt.Sscanf(c.Version, "%d.%d", &major, &minor); err == nil && cmp.Or(major-part.major, minor-part.minor) < 0 {
			return fault.New(fault.Unfit, "this machine has %s %s, and a node needs %d.%d or later: %s", c.Name, c.Version, part.major, part.minor, part.reason).
				WithHint("set " + part.field + " in the recipe to an upstream release, which the bundle then carries")
		}
	}
	return nil
}

func (in *installer) locate(ctx context.Context, c *manifests.Component) error {
	if c.Name == "cni-plugins" {
		c.Path = in.find("bridge", "/usr/lib/cni", "/usr/libexec/cni")
		for _, p := range in.packages() {
			if p.satisfies("containernetworking-plugins") {
				c.Version = p.Version[strings.Index(p.Version, ":")+1:]
			}
		}
		return nil
	}
	// The program, not its package: one in /usr/local may come first. Both print the version as their third word.
	c.Path = in.program(c.Name)
	out, err := in.Host.System.Run(ctx, c.Path, "--version")
	if words := strings.Fields(out); len(words) > 2 {
		c.Version = strings.TrimPrefix(words[2], "v")
	}
	return err
}

// startRuntime gives containerd its new program and settings. Running containers outlive the restart.
func (in *installer) startRuntime(ctx context.Context) error {
	// Once more, since a file or script may have brought another.
	if err := in.learnRuntime(ctx); err != nil {
		return err
	}
	if err := in.systemctl(ctx, "daemon-reload"); err != nil {
		return err
	}
	// Either unit fails over any one line, also of the machine's own files.
	if err := in.systemctl(ctx, "restart", "systemd-modules-load.service", "systemd-sysctl.service"); err != nil {
		in.Log.Warn("not every kernel module and setting is applied", "error", err)
	}
	// Before the restart, so that a mistake leaves the machine's containerd running.
	if err := containerd.Check(ctx, in.Host, in.Host.System.Run); err != nil {
		return fault.New(fault.Install, "%w", err).WithHint("correct or remove that file, and run the install again")
	}
	if err := in.Host.Run(ctx, "systemctl", "restart", "containerd.service"); err != nil {
		return fault.New(fault.Unit, "containerd did not start: %w", err).WithHint("read \"journalctl -u containerd\"")
	}
	return nil
}

// importImages goes through containerd, which adds to whatever its store holds.
func (in *installer) importImages(ctx context.Context) error {
	ctr := func(c host.Command) error {
		// Asking for the warnings would give containerd a UUID, which every copy of the machine would share.
		c.Env = []string{"CONTAINERD_SUPPRESS_DEPRECATION_WARNINGS=true"}
		c.Argv = append([]string{in.program("ctr"), "--address", paths.ContainerdSocket, "--namespace", "k8s.io", "images"}, c.Argv...)
		return in.Exec(ctx, "ctr", c)
	}
	in.Log.Info("importing images", "images", len(in.index.Manifest.Images))
	for _, member := range []string{bundle.ImagesMember, bundle.KeptImagesMember} {
		// With --local, 1.7 and 2.x take the same way, on which names stand as they are written.
		args := []string{"import", "--local", "--platform", "linux/" + in.index.Manifest.Arch, "--snapshotter", "overlayfs"}
		if member == bundle.ImagesMember {
			args = append(args, "--discard-unpacked-layers")
		}
		if err := in.each(member, func(string) error { return ctr(host.Command{Argv: append(args, "-"), Input: in.reader}) }); err != nil {
			return err
		}
	}
	if in.member != nil {
		return fault.New(fault.Bundle, "this agent does not know the bundle's member %s", in.member.Name).WithHint("use the agent that the bundle holds")
	}
	for _, image := range in.index.Manifest.Images {
		if !image.Pinned {
			continue
		}
		for _, name := range image.Names() {
			if err := ctr(host.Command{Argv: []string{"label", name, "io.cri-containerd.pinned=pinned"}}); err != nil {
				return err
			}
		}
	}
	return nil
}
