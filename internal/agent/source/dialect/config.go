package dialect

import (
	"context"
	"log/slog"
	"slices"
	"strings"

	"github.com/nodebake/nodebake/internal/agent/account"
	"github.com/nodebake/nodebake/internal/agent/clock"
	"github.com/nodebake/nodebake/internal/agent/disks"
	"github.com/nodebake/nodebake/internal/agent/fault"
	"github.com/nodebake/nodebake/internal/agent/hooks"
	"github.com/nodebake/nodebake/internal/agent/host"
	"github.com/nodebake/nodebake/internal/agent/locale"
	"github.com/nodebake/nodebake/internal/agent/network"
	"github.com/nodebake/nodebake/internal/agent/packages"
	"github.com/nodebake/nodebake/internal/agent/power"
	"github.com/nodebake/nodebake/internal/agent/sshd"
	"github.com/nodebake/nodebake/manifests"
)

// Config is what every dialect is normalised to. The zero value asks for nothing.
type Config struct {
	// NodeConfig has the settings that a node config can express, except that Accounts
	// replaces its Users. Its Role is "" if the user data does not show what the node will be.
	manifests.NodeConfig
	// Manages says which parts of the node the agent's own steps configure.
	Manages Scope

	Groups    []account.Group
	Accounts  []account.Account
	Passwords []account.Password
	Settings  Settings
	// Boothooks, and then BootScript if it is not nil, run early in each boot.
	Boothooks  []hooks.Script
	BootScript []byte
	// LateScripts run at the end of each boot, unless the Joiner has run them in that boot.
	LateScripts []hooks.Script
	DiskSetup   disks.Setup
	// WriteEarlyFiles, which may be nil, writes those of DeferredFiles that must be there before the users and the mounts.
	WriteEarlyFiles func(context.Context, *host.Host, *slog.Logger) error
	// DeferredFiles are those that the Joiner writes. Unlike Files, they are written through a symbolic link.
	DeferredFiles []File
	// NodeName, if set, is the name that the Joiner registers. Unlike Node.Name, it does not name the host.
	NodeName string

	// VersionField says where the user data sets Kubernetes.Version, for a hint.
	VersionField string
	// BootstrapFiles hold the credentials that kubelet trades for a certificate. They are removed once it has one.
	BootstrapFiles []string
	// Secrets are redacted from the run's messages.
	Secrets []string
	// Warnings name what the user data has and the agent ignores.
	Warnings []string
	// Unsupported names what the user data asks for and the agent cannot do. It is not an error of parsing,
	// because a node that an earlier agent provisioned from such user data parses it again on each boot.
	Unsupported []string
}

// Settings are those of a cloud-config for which a node config has no key.
type Settings struct {
	Naming network.Naming
	// NTP adds to the servers in Network.NTP, and NTPClients are the networks that may ask this machine for the time.
	NTP        clock.Sources
	NTPClients []string
	Timezone   string
	Locale     locale.Setting
	SSH        sshd.Settings
	// RebuildCAs makes the trusted CAs anew from their files, and RemoveDefaultCAs does so without the distribution's.
	RebuildCAs, RemoveDefaultCAs bool
	// Packages must be in the image.
	Packages   []packages.Request
	PowerState power.Change
}

// ImageNeeds names, for people, what the config needs of an image and not every image has.
func (c *Config) ImageNeeds() []string {
	var needs []string
	for _, p := range c.Settings.Packages {
		needs = append(needs, "the package "+p.String())
	}
	for _, name := range c.ExpectedUsers() {
		needs = append(needs, "the user "+name)
	}
	if zone := c.Settings.Timezone; zone != "" {
		needs = append(needs, "the time zone "+zone)
	}
	if name := c.Settings.Locale.Name; name != "" {
		needs = append(needs, "the locale "+name)
	}
	return needs
}

// ExpectedUsers returns those who get a password, and whom neither the config nor one of its early scripts can have made.
func (c *Config) ExpectedUsers() []string {
	if c.HasEarlyScripts() {
		return nil
	}
	var names []string
	for _, p := range c.Passwords {
		if p.User != "root" && !slices.ContainsFunc(c.Accounts, func(u account.Account) bool { return u.Name == p.User }) {
			names = append(names, p.User)
		}
	}
	return names
}

// HasEarlyScripts reports whether there are Boothooks or a BootScript.
func (c *Config) HasEarlyScripts() bool { return c.BootScript != nil || len(c.Boothooks) > 0 }

// HasScripts reports whether there are hooks, or a cloud-config, which may have commands.
func (c *Config) HasScripts() bool {
	return c.WriteEarlyFiles != nil || len(c.Hooks.BeforeKubelet)+len(c.Hooks.AfterKubelet) > 0
}

// CheckSupported returns an error if anything is Unsupported. Only provisioning asks.
func (c *Config) CheckSupported() error {
	if len(c.Unsupported) == 0 {
		return nil
	}
	return fault.New(fault.BadConfig, "the agent cannot do all that the user data asks for:\n%s", strings.Join(c.Unsupported, "\n")).
		WithHint("see docs/reference/cloud-config.md for each key; to have cloud-init do the work, add it to the recipe's base.packages")
}

// Scope divides provisioning between the steps and the Joiner. The steps of a part that
// is not managed are skipped, so they do not even remove what an earlier config set up.
type Scope struct {
	// Host is the network interfaces, files, trusted CAs, registries and proxy.
	Host bool
	// Credentials is discovering the cluster with a bootstrap token, and running kubeadm on a control plane.
	Credentials bool
	// Kubelet is kubelet's configuration, the pod bridge and the hooks. If it is set, the Joiner starts
	// in the step "kubelet" and waits in "join". Otherwise it does both in the step "cloud-config".
	Kubelet bool
}

// Standalone reports whether the node has no cluster.
func (c *Config) Standalone() bool { return c.Role == manifests.RoleStandalone }

// RunsKubeadm reports whether the agent itself makes the node a member of a control plane.
func (c *Config) RunsKubeadm() bool {
	return c.Manages.Credentials && (c.Role == manifests.RoleControlPlaneInit || c.Role == manifests.RoleControlPlaneJoin)
}

// MayJoinControlPlane is also true for an unknown role, since the user's commands may do anything.
func (c *Config) MayJoinControlPlane() bool {
	return c.Role == manifests.RoleControlPlaneJoin || c.Role == ""
}

// Writes reports whether the user data puts a file of its own at name.
func (c *Config) Writes(name string) bool {
	return slices.ContainsFunc(c.Files, func(f manifests.NodeFile) bool { return f.Path == name }) ||
		slices.ContainsFunc(c.DeferredFiles, func(f File) bool { return f.Path == name })
}

// Disks returns all that the config asks of the disks.
func (c *Config) Disks() disks.Request {
	return disks.Request{Ephemeral: c.Storage.Ephemeral, EtcdDisk: c.ControlPlane.EtcdDisk, Setup: c.DiskSetup}
}
