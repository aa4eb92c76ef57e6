package containerd

import (
	"context"
	"fmt"
	"net/url"
	"path"
	"slices"
	"strings"

	"github.com/nodebake/nodebake/internal/agent/fault"
	"github.com/nodebake/nodebake/internal/agent/host"
	spec "github.com/nodebake/nodebake/internal/spec/containerd"
	"github.com/nodebake/nodebake/manifests"
)

// ConfigureRegistries sets the registries' mirrors, CAs and logins. files are
// the config's own, which may include a hosts.toml that a dry run has not written.
func ConfigureRegistries(ctx context.Context, h *host.Host, registries []manifests.Registry, files []manifests.NodeFile) error {
	// As it starts, containerd's unit may edit the same files.
	if slices.ContainsFunc(registries, needsHostsFile) {
		if err := Stop(ctx, h); err != nil {
			return err
		}
	}
	var logins []spec.Login
	for i, r := range registries {
		if err := writeHosts(h, r, registries, files); err != nil {
			return fmt.Errorf("registries[%d]: %w", i, err)
		}
		if r.Username != "" {
			logins = append(logins, spec.Login{Registry: r.Host, Username: r.Username, Password: r.Password})
		}
	}
	if len(logins) == 0 {
		// An earlier run may have had another config.
		return RemoveFile(ctx, h, spec.LoginsPath)
	}
	data, err := spec.MarshalLogins(logins)
	if err != nil {
		return err
	}
	return WriteFile(ctx, h, spec.LoginsPath, data, 0o600)
}

func needsHostsFile(r manifests.Registry) bool { return r.CA != "" || len(r.Mirrors) > 0 }

// writeHosts adds a registry's CA and mirrors to whatever hosts.toml the user has for it.
func writeHosts(h *host.Host, r manifests.Registry, all []manifests.Registry, files []manifests.NodeFile) error {
	if !needsHostsFile(r) {
		return nil
	}
	if r.CA != "" {
		ca, err := manifests.Cluster{CA: r.CA}.CAPEM()
		if err != nil {
			return fault.New(fault.BadConfig, "ca: %w", err)
		}
		if err := h.WriteFile(caFile(r), ca, 0o644); err != nil {
			return err
		}
	}
	hosts := hostsOf(r, all)
	text, err := spec.ReadHosts(h, hosts.Path())
	if err != nil {
		return err
	}
	for _, file := range files {
		if file.Path == hosts.Path() {
			text = []byte(file.Content)
		}
	}
	text, err = hosts.AddTo(text, h)
	if err != nil {
		return fault.New(fault.BadConfig, "%w", err).WithHint("correct it in the recipe's or the node config's files")
	}
	return spec.WriteHosts(h, hosts.Path(), text)
}

func caFile(r manifests.Registry) string { return path.Join(spec.HostsDir, r.Host, "nodebake-ca.crt") }

func hostsOf(r manifests.Registry, all []manifests.Registry) spec.Hosts {
	hosts := spec.Hosts{Source: "the node config's registries", Registry: r.Host, First: true}
	if r.CA != "" {
		hosts.Server.CA = []string{caFile(r)}
	}
	for _, address := range r.Mirrors {
		u, _ := url.Parse(address) // the config is valid
		mirror := spec.Mirror(address)
		// containerd would add /v2 to a path that has it already, as those of pull-through caches do.
		mirror.OverridePath = strings.HasPrefix(u.Path, "/v2/")
		for _, other := range all {
			if u.Scheme == "https" && other.CA != "" && (other.Host == r.Host || other.Host == u.Host) {
				mirror.CA = append(mirror.CA, caFile(other))
			}
		}
		hosts.Mirrors = append(hosts.Mirrors, mirror)
	}
	return hosts
}
