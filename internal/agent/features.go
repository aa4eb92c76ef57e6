package agent

import (
	"context"
	"slices"
	"strings"

	"github.com/nodebake/nodebake/internal/agent/fault"
	"github.com/nodebake/nodebake/internal/spec/paths"
	"github.com/nodebake/nodebake/manifests"
)

// chosenFeatures lists the features that are on. The rest are removed, so the choice is made once.
const chosenFeatures = paths.StateDir + "/features/chosen"

type featureState struct{ on, off []manifests.BakedFeature }

// switchFeatures switches on the features that the config or the hardware asks
// for. Their modules and runtime settings then hold on later boots too.
func (a *agent) switchFeatures(ctx context.Context) error {
	if err := a.chooseFeatures(); err != nil || a.mode == restore || len(a.manifest.Features) == 0 {
		return err
	}
	var names []string
	for _, f := range a.features.on {
		names = append(names, f.Name)
	}
	if err := a.Host.WriteFile(chosenFeatures, []byte(strings.Join(names, "\n")+"\n"), 0o644); err != nil {
		return err
	}
	// These cannot wait for the clean-up: kubelet would run such a pod at once.
	for _, f := range a.features.off {
		for _, file := range f.Files {
			if (strings.HasPrefix(file, paths.StaticPodDir+"/") || strings.HasPrefix(file, paths.CNIConfigDir+"/")) && !a.writesFile(file) {
				if err := a.Host.RemoveAll(file); err != nil {
					return err
				}
			}
		}
	}
	if err := a.configureRuntimeForFeatures(ctx); err != nil {
		return err
	}
	for _, f := range a.features.on {
		if err := a.loadModules(ctx, f); err != nil {
			return err
		}
	}
	return nil
}

func (a *agent) chooseFeatures() error {
	var asked, baked []string
	if a.mode == restore {
		asked = strings.Fields(a.Host.Text(chosenFeatures))
	} else if a.config != nil {
		asked = a.config.Features
	}
	a.features = featureState{}
	for _, f := range a.manifest.Features {
		baked = append(baked, f.Name)
		if slices.Contains(asked, f.Name) || a.mode != restore && a.hasHardware(f.When) {
			a.features.on = append(a.features.on, f)
		} else {
			a.features.off = append(a.features.off, f)
		}
	}
	for _, name := range asked {
		if !slices.Contains(baked, name) {
			return fault.New(fault.FeatureNotBaked, "the feature %s is not in this image, which has %v", name, baked).
				WithHint("take it out of features in the node config, or add it to the recipe")
		}
	}
	if a.mode == restore || !a.Host.Exists(cleanupStarted) {
		return nil
	}
	// The node is being provisioned again, and what was off the first time is gone.
	kept := strings.Fields(a.Host.Text(chosenFeatures))
	for _, f := range a.features.on {
		if !slices.Contains(kept, f.Name) {
			return fault.New(fault.FeatureNotBaked, "the feature %s was removed when this node was first provisioned", f.Name).WithHint("start a new machine from the image")
		}
	}
	return nil
}

func (a *agent) hasHardware(h manifests.Hardware) bool {
	const devices = "/sys/bus/pci/devices"
	return h.PCIVendor != "" && slices.ContainsFunc(a.Host.Names(devices), func(device string) bool {
		return a.Host.Text(devices+"/"+device+"/vendor") == "0x"+h.PCIVendor
	})
}

func (a *agent) loadModules(ctx context.Context, f manifests.BakedFeature) error {
	a.Log.Info("switching a feature on", "feature", f.Name)
	if len(f.Modules) == 0 {
		return nil
	}
	if err := a.Host.WriteFile("/etc/modules-load.d/nodebake-"+f.Name+".conf", []byte(strings.Join(f.Modules, "\n")+"\n"), 0o644); err != nil {
		return err
	}
	if err := a.Host.Run(ctx, append([]string{"modprobe", "--all"}, f.Modules...)...); err != nil {
		return fault.New(fault.Module, "feature %s: %w", f.Name, err).WithHint("read \"dmesg\"; the machine may lack the hardware")
	}
	return nil
}

// startFeatureUnits comes after the mounts on every boot: a device plugin puts its socket in kubelet's folder.
func (a *agent) startFeatureUnits(ctx context.Context) error {
	for _, f := range a.features.on {
		if len(f.Units) == 0 {
			continue
		}
		for _, unit := range f.Units {
			if err := a.Host.WriteFile(paths.FeatureUnitsDir+"/"+unit, nil, 0o644); err != nil {
				return err
			}
		}
		// Not waiting, because a unit may well be ordered after kubelet.
		if err := a.Host.Run(ctx, append([]string{"systemctl", "start", "--no-block"}, f.Units...)...); err != nil {
			return fault.New(fault.Unit, "feature %s: %w", f.Name, err).WithHint("see \"systemctl status " + strings.Join(f.Units, " ") + "\"")
		}
	}
	return nil
}
