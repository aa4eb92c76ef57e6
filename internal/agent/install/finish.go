package install

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/nodebake/nodebake/internal/spec/installlog"
	"github.com/nodebake/nodebake/manifests"
)

// switchUnits sets up the next boot. It never starts provisioning.
func (in *installer) switchUnits(ctx context.Context) error {
	units := in.index.Units
	calls := [][]string{append([]string{"enable", "--"}, units.Enable...)}
	if len(units.Mask) > 0 {
		calls = append(calls, append([]string{"mask", "--"}, units.Mask...))
	}
	if in.Start && len(units.Mask) > 0 {
		calls = append(calls, append([]string{"stop", "--no-block", "--"}, withoutTemplates(units.Mask)...))
	}
	// The agent is running, and starts the other two when their time has come.
	others := slices.DeleteFunc(withoutTemplates(units.Enable), func(unit string) bool {
		return slices.Contains([]string{"nodebake-agent.service", "kubelet.service", "nodebake-cleanup.service"}, unit)
	})
	if in.Start {
		calls = append(calls, append([]string{"start", "--no-block", "--"}, others...))
	}
	for _, args := range calls {
		if args[len(args)-1] == "--" {
			continue
		}
		if err := in.systemctl(ctx, args...); err != nil {
			return err
		}
	}
	return nil
}

func withoutTemplates(units []string) []string {
	return slices.DeleteFunc(slices.Clone(units), func(unit string) bool { return strings.Contains(unit, "@.") })
}

func (in *installer) kernel() string { return in.Host.Text("/proc/sys/kernel/osrelease") }

// writeManifest describes the machine as it is, since scripts may have changed anything.
func (in *installer) writeManifest(ctx context.Context) error {
	m := in.index.Manifest
	m.Bundle, m.Distro, m.Release, m.Kernel = in.SHA256, in.osRelease("ID"), in.osRelease("VERSION_CODENAME"), in.kernel()
	for _, p := range in.packages() {
		if p.installed() {
			m.Packages = append(m.Packages, p.Package)
		}
	}
	for i, c := range m.Components {
		f, err := in.Host.Open(c.Path)
		if err != nil {
			return fmt.Errorf("%s is missing: %w", c.Name, err)
		}
		sum := sha256.New()
		_, err = io.Copy(sum, f)
		if _ = f.Close(); err != nil {
			return err
		}
		m.Components[i].SHA256 = hex.EncodeToString(sum.Sum(nil))
		if c.SHA256 != "" && c.SHA256 != m.Components[i].SHA256 { // a script has replaced the bundle's
			m.Components[i].Version = manifests.VersionUnknown
		}
	}
	document, err := m.Marshal()
	if err != nil {
		return err
	}
	if err := in.Host.Run(ctx, "sync"); err != nil {
		return err
	}
	if err := in.Host.WriteFile(manifests.InstallCompletePath, installlog.Text(m), 0o644); err != nil {
		return err
	}
	return in.Host.WriteFile(manifests.ManifestPath, document, 0o644)
}
