package agent

import (
	"context"
	"encoding/json"
	"maps"
	"slices"
	"strings"

	"github.com/nodebake/nodebake/internal/agent/fault"
	"github.com/nodebake/nodebake/internal/agent/networkd"
	"github.com/nodebake/nodebake/internal/spec/paths"
)

// A linkSource is where a set of networkd's files comes from. It starts their
// names, so the node config's come before the seed's, and both before the image's.
type linkSource string

const (
	fromConfig linkSource = "50-nodebake-config-"
	fromSeed   linkSource = "60-nodebake-seed-"
)

// record is the file that lists the links that networkd has been told of.
func (s linkSource) record() string {
	return paths.StateDir + "/links-" + strings.Split(string(s), "-")[2] + ".json"
}

func (a *agent) configureSeedNetwork(ctx context.Context) error {
	if a.platform.NetworkConfig == nil || a.fromBundle() {
		return nil
	}
	data, err := a.platform.NetworkConfig(ctx)
	if err != nil || data == nil {
		return err
	}
	links, ignored, err := networkd.FromSeed(data)
	if err != nil {
		return fault.New(fault.BadConfig, "network-config on the cidata volume: %w", err).
			WithHint("mend it, or take it off the volume to use DHCP")
	}
	for _, field := range ignored {
		a.Log.Warn("this part of network-config is not acted on; for it, put a file in "+networkd.Dir, "field", field)
	}
	return a.applyLinks(ctx, fromSeed, links)
}

func (a *agent) configureInterfaces(ctx context.Context) error {
	if a.fromBundle() && len(a.config.Network.Interfaces) > 0 {
		return fault.New(fault.BadConfig, "network.interfaces: this machine has a bundle, and its network is not the agent's to configure").
			WithHint("configure it as its own image does, such as with cloud-init or netplan")
	}
	links, err := networkd.FromInterfaces(a.config.Network.Interfaces, a.appliedLinks(fromSeed))
	if err != nil {
		return fault.New(fault.BadConfig, "network.interfaces: %w", err).WithHint("raise the mtu of the entry with no vlan")
	}
	if err := a.applyLinks(ctx, fromConfig, links); err != nil {
		return err
	}
	return a.configureSearchDomains(ctx)
}

// applyLinks replaces a source's files, and returns when networkd goes by them.
func (a *agent) applyLinks(ctx context.Context, source linkSource, links []*networkd.Link) error {
	files, changed := networkd.Files(string(source), links), false
	for _, name := range a.Host.Names(networkd.Dir) {
		name = networkd.Dir + "/" + name
		ours := strings.HasPrefix(name, networkd.Dir+"/"+string(source)) && !strings.HasSuffix(name, ".d")
		if ours && files[name] == "" {
			if err := a.Host.RemoveAll(name); err != nil {
				return err
			}
			changed = true
		}
	}
	for _, name := range slices.Sorted(maps.Keys(files)) {
		// networkd sets an interface up anew when its file has only been touched.
		if old, _ := a.Host.ReadFile(name); string(old) != files[name] {
			if err := a.Host.WriteFile(name, []byte(files[name]), 0o644); err != nil {
				return err
			}
			changed = true
		}
	}
	record := indentJSON(links)
	if !changed && string(record) == string(indentJSON(a.appliedLinks(source))) {
		return nil
	}
	// Unlike networkctl, this is right even while networkd is starting.
	if err := a.Host.Run(ctx, "systemctl", "reload-or-restart", "systemd-networkd.service"); err != nil {
		return fault.Retryable(fault.NoNetwork, "have systemd-networkd read its new files: %w", err).
			WithHint("read \"journalctl -u systemd-networkd\"")
	}
	return a.Host.WriteFile(source.record(), record, 0o644)
}

func (a *agent) appliedLinks(source linkSource) (links []*networkd.Link) {
	if json.Unmarshal([]byte(a.Host.Text(source.record())), &links) != nil {
		return nil
	}
	return links
}
