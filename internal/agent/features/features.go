// Package features selects which of the image's optional features a node uses, and enables them.
package features

import (
	"context"
	"log/slog"
	"path"
	"slices"
	"strings"

	"github.com/nodebake/nodebake/internal/agent/containerd"
	"github.com/nodebake/nodebake/internal/agent/fault"
	"github.com/nodebake/nodebake/internal/agent/host"
	spec "github.com/nodebake/nodebake/internal/spec/containerd"
	"github.com/nodebake/nodebake/internal/spec/paths"
	"github.com/nodebake/nodebake/manifests"
)

// selectionFile lists the features that are on. The clean-up removes the rest, so the selection is made once.
const selectionFile = paths.StateDir + "/features/chosen"

// Selection divides the baked features.
type Selection struct{ On, Off []manifests.BakedFeature }

// Select turns on the features that are requested, and those for which the machine has the hardware.
// cleanedUp says that the node was provisioned before, and has lost the features that were off then.
func Select(h *host.Host, baked []manifests.BakedFeature, requested []string, cleanedUp bool) (Selection, error) {
	s, err := divide(baked, requested, func(f manifests.BakedFeature) bool { return hasHardware(h, f.When) })
	if err != nil || !cleanedUp {
		return s, err
	}
	kept := strings.Fields(h.Text(selectionFile))
	for _, f := range s.On {
		if !slices.Contains(kept, f.Name) {
			return s, fault.New(fault.FeatureNotBaked, "the feature %s was removed when this node was first provisioned", f.Name).
				WithHint("start a new machine from the image")
		}
	}
	return s, nil
}

// Load returns the selection that Apply saved.
func Load(h *host.Host, baked []manifests.BakedFeature) (Selection, error) {
	return divide(baked, strings.Fields(h.Text(selectionFile)), func(manifests.BakedFeature) bool { return false })
}

func divide(baked []manifests.BakedFeature, requested []string, detected func(manifests.BakedFeature) bool) (Selection, error) {
	for _, name := range requested {
		if !slices.Contains(names(baked), name) {
			return Selection{}, fault.New(fault.FeatureNotBaked, "the feature %s is not in this image, which has %v", name, names(baked)).
				WithHint("take it out of features in the node config, or add it to the recipe")
		}
	}
	var s Selection
	for _, f := range baked {
		if slices.Contains(requested, f.Name) || detected(f) {
			s.On = append(s.On, f)
		} else {
			s.Off = append(s.Off, f)
		}
	}
	return s, nil
}

func hasHardware(h *host.Host, hardware manifests.Hardware) bool {
	const devices = "/sys/bus/pci/devices"
	return hardware.PCIVendor != "" && slices.ContainsFunc(h.Names(devices), func(device string) bool {
		return h.Text(devices+"/"+device+"/vendor") == "0x"+hardware.PCIVendor
	})
}

// Names returns the names of the features that are on. It is never nil.
func (s Selection) Names() []string { return names(s.On) }

func names(features []manifests.BakedFeature) []string {
	all := []string{}
	for _, f := range features {
		all = append(all, f.Name)
	}
	return all
}

// Apply saves the selection, and sets up the features' containerd settings and kernel modules, which then
// last over reboots. It removes no file for which userFile is true, because the user data has replaced that.
func (s Selection) Apply(ctx context.Context, h *host.Host, log *slog.Logger, userFile func(name string) bool) error {
	if len(s.On)+len(s.Off) == 0 {
		return nil
	}
	if err := h.WriteFile(selectionFile, lines(s.Names()), 0o644); err != nil {
		return err
	}
	if err := s.removePodsAndNetworks(h, userFile); err != nil {
		return err
	}
	if err := s.configureContainerd(ctx, h, userFile); err != nil {
		return err
	}
	for _, f := range s.On {
		log.Info("switching a feature on", "feature", f.Name)
		if err := loadModules(ctx, h, f); err != nil {
			return err
		}
	}
	return nil
}

// removePodsAndNetworks cannot wait for the clean-up: kubelet would run a disabled feature's pod at once.
func (s Selection) removePodsAndNetworks(h *host.Host, userFile func(string) bool) error {
	for _, f := range s.Off {
		for _, file := range f.Files {
			active := strings.HasPrefix(file, paths.StaticPodDir+"/") || strings.HasPrefix(file, paths.CNIConfigDir+"/")
			if !active || userFile(file) {
				continue
			}
			if err := h.RemoveAll(file); err != nil {
				return err
			}
		}
	}
	return nil
}

// configureContainerd gives containerd the settings of the features that are on, and no others.
func (s Selection) configureContainerd(ctx context.Context, h *host.Host, userFile func(string) bool) error {
	for _, f := range s.Off {
		// These cannot wait for the clean-up either: containerd would keep their settings until its next start.
		for _, file := range append([]string{spec.FeaturePath(f.Name)}, f.Files...) {
			if path.Dir(file) != spec.DropInDir || userFile(file) {
				continue
			}
			if err := containerd.RemoveFile(ctx, h, file); err != nil {
				return err
			}
		}
	}
	for _, f := range s.On {
		if f.Containerd == "" {
			continue
		}
		if err := containerd.WriteFile(ctx, h, spec.FeaturePath(f.Name), []byte(f.Containerd), 0o600); err != nil {
			return err
		}
	}
	return nil
}

func loadModules(ctx context.Context, h *host.Host, f manifests.BakedFeature) error {
	if len(f.Modules) == 0 {
		return nil
	}
	if err := h.WriteFile("/etc/modules-load.d/nodebake-"+f.Name+".conf", lines(f.Modules), 0o644); err != nil {
		return err
	}
	if err := h.Run(ctx, append([]string{"modprobe", "--all"}, f.Modules...)...); err != nil {
		return fault.New(fault.Module, "feature %s: %w", f.Name, err).WithHint(`read "dmesg"; the machine may lack the hardware`)
	}
	return nil
}

func lines(items []string) []byte { return []byte(strings.Join(items, "\n") + "\n") }

// StartUnits must follow the mounts on every boot: a device plugin puts its socket in kubelet's directory.
func (s Selection) StartUnits(ctx context.Context, h *host.Host) error {
	for _, f := range s.On {
		if len(f.Units) == 0 {
			continue
		}
		for _, unit := range f.Units {
			if err := h.WriteFile(paths.FeatureUnitsDir+"/"+unit, nil, 0o644); err != nil {
				return err
			}
		}
		// It does not wait, because a unit may be ordered after kubelet.
		if err := h.Run(ctx, append([]string{"systemctl", "start", "--no-block"}, f.Units...)...); err != nil {
			return fault.New(fault.Unit, "feature %s: %w", f.Name, err).WithHint(`see "systemctl status ` + strings.Join(f.Units, " ") + `"`)
		}
	}
	return nil
}
