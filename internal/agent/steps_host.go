package agent

import (
	"cmp"
	"context"
	"path"
	"slices"

	"github.com/nodebake/nodebake/internal/agent/account"
	"github.com/nodebake/nodebake/internal/agent/audit"
	"github.com/nodebake/nodebake/internal/agent/cleanup"
	"github.com/nodebake/nodebake/internal/agent/clock"
	"github.com/nodebake/nodebake/internal/agent/containerd"
	"github.com/nodebake/nodebake/internal/agent/controlplane"
	"github.com/nodebake/nodebake/internal/agent/disks"
	"github.com/nodebake/nodebake/internal/agent/features"
	"github.com/nodebake/nodebake/internal/agent/files"
	"github.com/nodebake/nodebake/internal/agent/network"
	"github.com/nodebake/nodebake/internal/agent/packages"
	"github.com/nodebake/nodebake/internal/agent/platform"
	"github.com/nodebake/nodebake/internal/agent/podmetadata"
	"github.com/nodebake/nodebake/internal/agent/proxy"
	"github.com/nodebake/nodebake/internal/agent/source/dialect"
	"github.com/nodebake/nodebake/internal/agent/sshd"
	"github.com/nodebake/nodebake/internal/agent/trust"
	"github.com/nodebake/nodebake/internal/spec/paths"
	"github.com/nodebake/nodebake/internal/spec/status"
)

// This file has the steps that configure the machine, and need nothing from the cluster.

// checkSupported comes before any change, and reports at once all that the agent or the image cannot do.
func (r *run) checkSupported(context.Context) error {
	c := *r.config
	for _, err := range []error{
		packages.Check(r.host, r.image.Components, c.Settings.Packages),
		account.CheckExist(r.host, c.ExpectedUsers()),
		clock.CheckZone(r.host, c.Settings.Timezone),
		c.Settings.Locale.Check(r.host),
	} {
		if err != nil {
			c.Unsupported = append(slices.Clip(c.Unsupported), err.Error())
		}
	}
	return c.CheckSupported()
}

func (r *run) checkSealedFiles(context.Context) error {
	var all []files.Destination
	for _, f := range r.config.Files {
		all = append(all, files.Destination{Path: f.Path, Resolved: r.host.ResolveParent(f.Path)})
	}
	for _, f := range r.config.DeferredFiles {
		// Writing reports a link that cannot be followed.
		if resolved, err := r.host.Resolve(f.Path); err == nil {
			all = append(all, files.Destination{Path: f.Path, Resolved: resolved})
		}
	}
	return files.CheckSealed(r.image.Sealed, all)
}

func (r *run) configureInterfaces(ctx context.Context) error {
	return network.Configure(ctx, r.host, r.config.Network, r.image.FromBundle())
}

func (r *run) awaitFamilies(ctx context.Context) error {
	if r.platform.AwaitedFamilies == nil {
		return nil
	}
	awaited, err := r.platform.AwaitedFamilies(ctx)
	if err != nil {
		return err
	}
	return network.AwaitFamilies(ctx, r.host, r.poll, awaited)
}

func (r *run) configureClock(ctx context.Context) error {
	if err := clock.AllowClients(ctx, r.host, r.log.Logger, r.config.Settings.NTPClients); err != nil {
		return err
	}
	sources := r.config.Settings.NTP
	sources.Servers = slices.Concat(r.config.Network.NTP, sources.Servers)
	if len(sources.Names()) > 0 {
		return clock.UseSources(ctx, r.host, r.log.Logger, sources, r.image.FromBundle())
	}
	if r.image.FromBundle() {
		return nil
	}
	return clock.UsePlatform(ctx, r.host, r.log.Logger, r.platform.Clock, r.metadata.LocalIPv4 != "")
}

func (r *run) selectKubernetes(context.Context) error {
	version, err := r.image.SelectKubernetes(r.host, r.config.Kubernetes.Version, r.config.VersionField)
	r.identity.Kubernetes = version
	r.status.update(func(s *status.Status) { s.Kubernetes = version })
	return err
}

func (r *run) setBootHostname(ctx context.Context) error {
	if !r.config.HasEarlyScripts() || r.image.FromBundle() {
		return nil
	}
	return network.SetBootHostname(ctx, r.host, network.HostnameRequest{Naming: r.config.Settings.Naming, Platform: r.platformHostname})
}

func (r *run) writeEarlyFiles(ctx context.Context) error {
	if r.config.WriteEarlyFiles == nil {
		return nil
	}
	return r.config.WriteEarlyFiles(ctx, r.host, r.log.Logger)
}

func (r *run) createUsers(ctx context.Context) error {
	var keys map[string][]string
	if r.host.Recording() {
		keys = r.platformKeys() // see addPlatformKeys
	}
	return account.Create(ctx, r.host, r.log, account.Request{
		Groups: r.config.Groups, Accounts: r.config.Accounts, Passwords: r.config.Passwords, DefaultKeys: r.platformKeys()[""],
	}, keys)
}

func (r *run) writeFiles(ctx context.Context) error {
	return files.Write(ctx, r.host, r.config.Files)
}

func (r *run) trustCAs(ctx context.Context) error {
	if s := r.config.Settings; s.RebuildCAs {
		return trust.Rebuild(ctx, r.host, r.config.TrustedCAs, s.RemoveDefaultCAs)
	}
	return trust.Configure(ctx, r.host, r.config.TrustedCAs)
}

func (r *run) applySettings(ctx context.Context) error {
	s := r.config.Settings
	if err := clock.SetZone(r.host, s.Timezone); err != nil {
		return err
	}
	if err := s.Locale.Apply(r.host); err != nil {
		return err
	}
	if r.config.HasScripts() && !r.image.FromBundle() {
		sshd.AwaitHostKeys(ctx, r.host)
	}
	if err := s.SSH.Apply(ctx, r.host); err != nil {
		return err
	}
	return s.PowerState.Schedule(r.host)
}

func (r *run) changePowerState(ctx context.Context) error {
	if r.config.Settings.PowerState.Mode == "" {
		return nil
	}
	if err := r.awaitBaseline(ctx); err != nil {
		return err
	}
	return r.config.Settings.PowerState.Run(ctx, r.host, r.log)
}

func (r *run) configureRegistries(ctx context.Context) error {
	return containerd.ConfigureRegistries(ctx, r.host, r.config.Registries, r.config.Files)
}

// startAudit is all that the step "services" does. The journal's limits and the watchdog are the same on every node, and so are baked.
func (r *run) startAudit(ctx context.Context) error {
	return audit.Start(ctx, r.host, r.log.Logger)
}

func (r *run) enableFeatures(ctx context.Context) (err error) {
	if r.mode == restore {
		r.features, err = features.Load(r.host, r.image.Features)
		return err
	}
	r.features, err = features.Select(r.host, r.image.Features, r.config.Features, cleanup.Started(r.host))
	if err != nil {
		return err
	}
	return r.features.Apply(ctx, r.host, r.log.Logger, r.config.Writes)
}

func (r *run) prepareDisks(ctx context.Context) error {
	return r.disks().Prepare(ctx, r.config.Disks())
}

func (r *run) disks() *disks.Manager {
	return &disks.Manager{
		Host: r.host, Platform: r.platform.Info, Provisioned: r.mode == restore, EtcdMember: controlplane.Done(r.host), Poll: r.poll,
		MappedDisks: r.platform.MappedDisks,
		Warn:        func(message string) { r.log.Notice("Storage: " + message + ".") },
	}
}

// recreateHomes sets the users up again if a disk is now mounted over their keys.
// They are also set up before the disks, so that one can log in while the agent waits for a disk.
func (r *run) recreateHomes(ctx context.Context) error {
	hidden := slices.ContainsFunc(r.config.Accounts, func(u account.Account) bool {
		return u.Home != "" && slices.ContainsFunc(r.config.DiskSetup.Mounts, func(m disks.Mount) bool {
			return m.Target != "" && paths.Within(path.Clean(u.Home), path.Clean(m.Target))
		})
	})
	if !hidden && !r.config.DiskSetup.HidesHomes() {
		return nil
	}
	if err := r.addPlatformKeys(ctx); err != nil {
		return err
	}
	return r.createUsers(ctx)
}

func (r *run) startFeatureUnits(ctx context.Context) error {
	return r.features.StartUnits(ctx, r.host)
}

func (r *run) waitForAddresses(ctx context.Context) error {
	if r.mode == restore {
		return r.waitForAddressesIn(ctx, network.LoadFamilies(r.host))
	}
	return r.waitForAddressesIn(ctx, network.ClusterFamilies(r.config.ControlPlane.ServiceSubnet, r.config.Network.Bridge))
}

func (r *run) waitForAddressesIn(ctx context.Context, families []network.Family) (err error) {
	r.addresses, err = network.WaitForAddresses(ctx, r.host, r.log.Logger, r.poll, network.AddressRequest{
		IPs: r.config.Node.IP, Families: families, Server: r.config.Cluster.Server, Standalone: r.config.Standalone(), Optional: r.mode == idle,
	})
	if !r.host.Live() || r.image.FromBundle() || ctx.Err() != nil {
		return err
	}
	if r.addresses.NIC.Name != "" {
		return r.primaryNIC().Keep(r.addresses.NIC.Name)
	}
	moved, moveErr := r.primaryNIC().FollowCable(ctx)
	if moved && moveErr == nil {
		return r.waitForAddressesIn(ctx, families)
	}
	return cmp.Or(moveErr, err)
}

func (r *run) configurePodDNS(context.Context) error {
	return network.WritePodResolvConf(r.host, r.log.Logger, r.config.Network.SearchDomains)
}

func (r *run) guardMetadata(ctx context.Context) error {
	return podmetadata.Guard{
		Host: r.host, Log: r.log.Logger, Platform: r.platform, Provisioned: r.mode == restore,
		Setting: r.config.Network.PodMetadata, DeferredFiles: r.config.DeferredFiles, ConfigInBucket: r.configInBucket,
	}.Apply(ctx)
}

func (r *run) setHostname(ctx context.Context) error {
	if r.mode == idle && (r.image.HasCloudInit() || r.image.FromBundle()) {
		return nil
	}
	hostname, err := network.SetHostname(ctx, r.host, network.HostnameRequest{
		Node: r.config.Node, Naming: r.config.Settings.Naming, Platform: r.platformHostname, NIC: r.addresses.NIC,
		// An idle run happens on every boot, and kubeadm may have made a Node of the current name.
		PreferCurrent: r.mode == idle,
		// cloud-init has named such a machine, so the platform's name is only for the Node.
		OnlyIfConfigured: r.image.FromBundle() && r.image.HasCloudInit(),
	})
	if err != nil {
		return err
	}
	r.setNodeName(cmp.Or(r.config.NodeName, r.config.Node.Name, hostname))
	return nil
}

func (r *run) setNodeName(name string) {
	r.identity.Node = name
	r.status.update(func(s *status.Status) { s.Node = name })
}

// platformHostname fails only if the config came from the platform too.
func (r *run) platformHostname(ctx context.Context) (string, error) {
	name, err := r.platform.Hostname(ctx)
	if err != nil && (r.opts.Config != "" || r.mode == idle) {
		r.log.Warn("the platform gave no host name", "error", r.log.Redact(err.Error()))
		return name, nil
	}
	return name, err
}

func (r *run) configureProxy(ctx context.Context) error {
	return network.ConfigureProxy(ctx, r.host, r.proxy())
}

func (r *run) proxy() proxy.Settings { return r.proxyFor(r.config) }

func (r *run) proxyFor(c *dialect.Config) proxy.Settings {
	names := []string{r.identity.Node, network.CurrentHostname(r.host)}
	return network.ProxySettings(&c.NodeConfig, platform.NoProxy(), names, r.addresses.IPs)
}
