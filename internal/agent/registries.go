package agent

import (
	"context"
	"fmt"
	"net/url"
	"path"
	"slices"
	"strings"

	"github.com/nodebake/nodebake/internal/agent/fault"
	"github.com/nodebake/nodebake/internal/spec/containerd"
	"github.com/nodebake/nodebake/manifests"
)

func (a *agent) configureRegistries(ctx context.Context) error {
	// As it starts, containerd's unit may edit the same files.
	if slices.ContainsFunc(a.config.Registries, needsHostsFile) {
		if err := a.stopContainerd(ctx); err != nil {
			return err
		}
	}
	var logins []containerd.Login
	for i, r := range a.config.Registries {
		if err := a.writeRegistryHosts(r); err != nil {
			return fmt.Errorf("registries[%d]: %w", i, err)
		}
		if r.Username != "" {
			logins = append(logins, containerd.Login{Registry: r.Host, Username: r.Username, Password: r.Password})
		}
	}
	if len(logins) == 0 {
		return a.removeForContainerd(ctx, containerd.LoginsPath)
	}
	data, err := containerd.MarshalLogins(logins)
	if err != nil {
		return err
	}
	return a.writeForContainerd(ctx, containerd.LoginsPath, data, 0o600)
}

func needsHostsFile(r manifests.Registry) bool { return r.CA != "" || len(r.Mirrors) > 0 }

// writeRegistryHosts adds a registry's CA and mirrors to whatever hosts.toml the user has for it.
func (a *agent) writeRegistryHosts(r manifests.Registry) error {
	if !needsHostsFile(r) {
		return nil
	}
	if r.CA != "" {
		ca, err := manifests.Cluster{CA: r.CA}.CAPEM()
		if err != nil {
			return fault.New(fault.BadConfig, "ca: %w", err)
		}
		if err := a.Host.WriteFile(registryCA(r), ca, 0o644); err != nil {
			return err
		}
	}
	hosts := registryHosts(r, a.config.Registries)
	text, err := containerd.ReadHosts(a.Host, hosts.Path())
	if err != nil {
		return err
	}
	// In a dry run the config's own files are not on the disk.
	for _, file := range a.config.Files {
		if file.Path == hosts.Path() {
			text = []byte(file.Content)
		}
	}
	if text, err = hosts.AddTo(text, a.Host); err != nil {
		return fault.New(fault.BadConfig, "%w", err).WithHint("correct it in the recipe's or the node config's files")
	}
	return containerd.WriteHosts(a.Host, hosts.Path(), text)
}

func registryCA(r manifests.Registry) string {
	return path.Join(containerd.HostsDir, r.Host, "nodebake-ca.crt")
}

func registryHosts(r manifests.Registry, all []manifests.Registry) containerd.Hosts {
	hosts := containerd.Hosts{Source: "the node config's registries", Registry: r.Host, First: true}
	if r.CA != "" {
		hosts.Server.CA = []string{registryCA(r)}
	}
	for _, address := range r.Mirrors {
		u, _ := url.Parse(address) // the config is valid
		mirror := containerd.Mirror(address)
		// containerd would add /v2 to a path that has it already, as those of pull-through caches do.
		mirror.OverridePath = strings.HasPrefix(u.Path, "/v2/")
		for _, other := range all {
			if u.Scheme == "https" && other.CA != "" && (other.Host == r.Host || other.Host == u.Host) {
				mirror.CA = append(mirror.CA, registryCA(other))
			}
		}
		hosts.Mirrors = append(hosts.Mirrors, mirror)
	}
	return hosts
}
