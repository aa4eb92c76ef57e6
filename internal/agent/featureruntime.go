package agent

import (
	"context"
	"path"

	"github.com/nodebake/nodebake/internal/spec/containerd"
)

// configureRuntimeForFeatures gives containerd the settings of the features that are on, and no others.
func (a *agent) configureRuntimeForFeatures(ctx context.Context) error {
	for _, f := range a.features.off {
		// These cannot wait for the clean-up: containerd would keep their settings until its next start.
		for _, file := range append([]string{containerd.FeaturePath(f.Name)}, f.Files...) {
			if path.Dir(file) != containerd.DropInDir || a.writesFile(file) {
				continue
			}
			if err := a.removeForContainerd(ctx, file); err != nil {
				return err
			}
		}
	}
	for _, f := range a.features.on {
		if f.Containerd == "" {
			continue
		}
		if err := a.writeForContainerd(ctx, containerd.FeaturePath(f.Name), []byte(f.Containerd), 0o600); err != nil {
			return err
		}
	}
	return nil
}
