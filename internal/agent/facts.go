package agent

import (
	"context"
	"encoding/json"
	"errors"
	"io/fs"
	"regexp"

	"github.com/nodebake/nodebake/internal/agent/fault"
	"github.com/nodebake/nodebake/internal/agent/platform"
	"github.com/nodebake/nodebake/internal/agent/podmetadata"
	"github.com/nodebake/nodebake/internal/agent/source"
	"github.com/nodebake/nodebake/internal/spec/paths"
)

// savedPlatformFacts lets later boots give kubelet the same flags without asking the cloud.
const savedPlatformFacts = paths.StateDir + "/platform.json"

func (a *agent) choosePlatform(context.Context) (err error) {
	a.platform, err = platform.New(a.Host, platform.Options{
		Name: a.Platform, MetadataURL: a.MetadataURL, Poll: a.pace.poll, Timeout: a.pace.patience, Log: a.Log,
	})
	a.status.Platform = a.platform.Name
	if err != nil || a.mode != restore {
		return err
	}
	data, err := a.Host.ReadFile(savedPlatformFacts)
	if err == nil {
		err = json.Unmarshal(data, &a.facts)
	}
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return fault.New(fault.ConfigUnreadable, "read %s: %w", savedPlatformFacts, err).
			WithHint("remove " + paths.ProvisionComplete + " and run the agent to provision again")
	}
	return nil
}

func (a *agent) fetchUserData(ctx context.Context) (err error) {
	if a.Config != "" {
		a.found, err = platform.Load(ctx, a.Config)
	} else {
		a.found, err = a.platform.UserData(ctx)
	}
	if err == nil || !a.platform.Cloud() || ctx.Err() != nil {
		return err
	}
	if f := fault.From(err); a.Config == "" && (f.Retryable || f.Code == fault.Metadata) {
		return err
	}
	// The run may end here. Its owner still needs a way in, and Azure its report.
	if err := a.learnFacts(ctx); err != nil {
		return err
	}
	if err := a.authorizePlatformKeys(ctx); err != nil {
		a.Log.Warn("cannot install the platform's SSH keys", "error", a.redact(err.Error()))
	}
	if err := a.reportReady(ctx); err != nil {
		return err
	}
	return err
}

func (a *agent) learnFacts(ctx context.Context) (err error) {
	if a.facts, err = a.platform.InstanceMetadata(ctx); err != nil {
		return err
	}
	if !a.platform.Cloud() {
		return a.Host.RemoveAll(savedPlatformFacts)
	}
	return a.Host.WriteFile(savedPlatformFacts, indentJSON(a.facts), 0o644)
}

// reportReady keeps no record: provisioning cannot complete without it, and a second report does no harm.
func (a *agent) reportReady(ctx context.Context) error {
	if a.platform.ReportReady == nil || !a.Host.Running() || a.fromBundle() {
		return nil
	}
	return a.platform.ReportReady(ctx)
}

// platformFlags are kubelet's flags for the provider ID and an external cloud provider.
func (a *agent) platformFlags() (flags []string) {
	var own struct{ ProviderID string }
	if a.config != nil {
		_ = json.Unmarshal(a.config.Kubelet.Config, &own) // it may be empty
	}
	// A flag would beat the provider ID in kubelet's config.
	if a.facts.ProviderID != "" && own.ProviderID == "" {
		flags = append(flags, "--provider-id="+a.facts.ProviderID)
	}
	if a.config != nil && a.config.Node.CloudProvider == "external" {
		flags = append(flags, "--cloud-provider=external")
	}
	return flags
}

// platformLabels are the Node's labels for zone, region and instance type.
func (a *agent) platformLabels() map[string]string {
	labels := map[string]string{}
	valid := regexp.MustCompile(`^[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$`)
	for key, value := range map[string]string{
		"topology.kubernetes.io/zone":      a.facts.Zone,
		"topology.kubernetes.io/region":    a.facts.Region,
		"node.kubernetes.io/instance-type": a.facts.InstanceType,
	} {
		if valid.MatchString(value) {
			labels[key] = value
		} else if value != "" {
			a.Log.Warn("the platform's value is not valid in a label, and is left out", "label", key, "value", value)
		}
	}
	return labels
}

func (a *agent) guardMetadata(ctx context.Context) error {
	guard := podmetadata.Guard{Host: a.Host, Platform: a.platform, Provisioned: a.mode == restore, Log: a.Log}
	if a.input.cloud != nil {
		for _, f := range a.input.cloud.Files {
			guard.DeferredFiles = append(guard.DeferredFiles, source.File{Path: f.Path, Content: f.Content, Mode: f.Mode})
		}
	}
	if a.config != nil {
		guard.Setting = a.config.Network.PodMetadata
	}
	return guard.Apply(ctx)
}

// guardMetadataAtKubeletStart is for a kubelet that does not wait for the agent, which may also have failed.
func (a *agent) guardMetadataAtKubeletStart(ctx context.Context) error {
	return podmetadata.Guard{Host: a.Host, Platform: a.platform, Provisioned: true, Log: a.Log}.ApplyOrDeny(ctx)
}
