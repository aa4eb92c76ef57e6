// Package podmetadata keeps pods from a metadata service that would give them the node's secrets.
package podmetadata

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"strings"

	"github.com/nodebake/nodebake/internal/agent/fault"
	"github.com/nodebake/nodebake/internal/agent/host"
	"github.com/nodebake/nodebake/internal/agent/platform"
	"github.com/nodebake/nodebake/internal/agent/source/cloudconfig"
	"github.com/nodebake/nodebake/internal/spec/paths"
	"github.com/nodebake/nodebake/internal/spec/userdata"
	"github.com/nodebake/nodebake/manifests"
)

const (
	// settingFile holds a value of network.podMetadata. A recipe or a cloud-config may write it too.
	settingFile = "/etc/nodebake/pod-metadata"
	// savedVerdict is what "auto" came to, so that later boots need not wait for the metadata service.
	savedVerdict = paths.StateDir + "/pod-metadata-auto"
)

// Guard sets the firewall for one boot.
type Guard struct {
	Host     *host.Host
	Platform platform.Platform
	// Setting is network.podMetadata, or "".
	Setting string
	// CloudConfig may be nil. Its files are not written yet, unless Provisioned is set.
	CloudConfig *cloudconfig.Config
	// Provisioned says that the machine is a node already, so that what was saved for it holds.
	Provisioned bool
	Log         *slog.Logger
}

// Apply denies or allows pods the metadata service. It must come before kubelet starts.
func (g Guard) Apply(ctx context.Context) error {
	// As a file, the setting is also in what --target cloud-init prints.
	if g.Setting != "" && !g.Provisioned {
		if err := g.Host.WriteFile(settingFile, []byte(g.Setting+"\n"), 0o644); err != nil {
			return err
		}
	}
	if len(g.Platform.MetadataAddresses) == 0 || !g.Host.Running() {
		return nil
	}
	setting, err := g.setting()
	if err != nil {
		return err
	}
	switch setting {
	case manifests.PodMetadataAllow:
		// An earlier run in this boot may have had another config.
		return removeRules(ctx, g.Host)
	case manifests.PodMetadataDeny:
		return g.deny(ctx)
	}
	verdict, err := g.verdict(ctx)
	if err != nil || verdict == manifests.PodMetadataAllow {
		return err
	}
	return g.deny(ctx)
}

// ApplyOrDeny is Apply for a caller that cannot try again: it denies where it cannot tell.
func (g Guard) ApplyOrDeny(ctx context.Context) error {
	err := g.Apply(ctx)
	if err == nil {
		return nil
	}
	g.Log.Warn("cannot tell whether pods may reach the metadata service", "error", err)
	return g.deny(ctx)
}

func (g Guard) setting() (string, error) {
	if g.Setting != "" && !g.Provisioned {
		return g.Setting, nil
	}
	if text, ok := settingIn(g.CloudConfig); ok && !g.Provisioned {
		return parseSetting(text)
	}
	data, err := g.Host.ReadFile(settingFile)
	if errors.Is(err, fs.ErrNotExist) {
		return manifests.PodMetadataAuto, nil
	}
	if err != nil {
		return "", fmt.Errorf("read %s: %w", settingFile, err)
	}
	return parseSetting(string(data))
}

// settingIn returns what a cloud-config, which may be nil, writes to settingFile.
func settingIn(c *cloudconfig.Config) (text string, found bool) {
	if c == nil {
		return "", false
	}
	for _, f := range c.Files {
		if f.Path == settingFile {
			text, found = string(f.Content), true
		}
	}
	return text, found
}

func parseSetting(text string) (string, error) {
	switch setting := strings.TrimSpace(text); setting {
	case manifests.PodMetadataAuto, manifests.PodMetadataAllow, manifests.PodMetadataDeny:
		return setting, nil
	}
	return "", fault.New(fault.BadConfig, "%s: want auto, allow or deny", settingFile).WithHint("write one of those words in it, and nothing else")
}

// verdict returns what "auto" means on this machine.
func (g Guard) verdict(ctx context.Context) (string, error) {
	if saved := g.Host.Text(savedVerdict); g.Provisioned && saved != "" {
		return saved, nil
	}
	verdict, err := g.judgeServed(ctx)
	if err != nil || g.Host.DryRun() {
		return verdict, err
	}
	return verdict, g.Host.WriteFile(savedVerdict, []byte(verdict+"\n"), 0o644)
}

func (g Guard) judgeServed(ctx context.Context) (string, error) {
	served, err := g.Platform.ExposedData(ctx)
	if err != nil && fault.From(err).Code == fault.BadConfig {
		return manifests.PodMetadataDeny, nil // it cannot be decoded
	}
	if err != nil {
		return "", err
	}
	if setting := settingForCloudInit(served.Data); setting == manifests.PodMetadataAllow || setting == manifests.PodMetadataDeny {
		return setting, nil
	}
	where := findSecret(served)
	if where == "" {
		return manifests.PodMetadataAllow, nil
	}
	g.Log.Info("the metadata service may serve a secret", "in", where)
	return manifests.PodMetadataDeny, nil
}

// settingForCloudInit looks among the files that cloud-init, running beside the agent, may not have written yet.
func settingForCloudInit(userData []byte) (setting string) {
	parts, _ := userdata.Unpack(userData)
	for _, part := range parts {
		if part.Kind != userdata.CloudConfig {
			continue
		}
		config, _, _ := cloudconfig.Parse(string(part.Data))
		if text, ok := settingIn(config); ok {
			setting = strings.TrimSpace(text)
		}
	}
	return setting
}

func (g Guard) deny(ctx context.Context) error {
	if err := denyRouted(ctx, g.Host, g.Platform.MetadataAddresses); err != nil {
		return fault.New(fault.Other, "keep pods from the metadata service: %w", err).WithHint("the node needs the package nftables, and its modules")
	}
	// A printed cloud-config would stop at a kernel that lacks the hook. Its machine's own agent adds these rules.
	if g.Host.Record != nil {
		return nil
	}
	if err := denyAtCards(ctx, g.Host, g.Platform.MetadataAddresses); err != nil {
		g.Log.Warn("only pods whose traffic the node routes are kept from the metadata service", "error", err)
	}
	g.Log.Info("pods cannot reach the metadata service; network.podMetadata changes that")
	return nil
}
