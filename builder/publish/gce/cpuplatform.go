package gce

import (
	"strings"

	"github.com/nodebake/nodebake/builder/publish/internal/validate"
)

// platformMachineTypes are the default machine types for minimum CPU platforms. A series rejects the platforms of the others.
var platformMachineTypes = map[string]string{
	"Intel Sandy Bridge": "n1-standard-2",
	"Intel Ivy Bridge":   "n1-standard-2",
	"Intel Haswell":      "n1-standard-2",
	"Intel Broadwell":    "n1-standard-2",
	"Intel Skylake":      "n1-standard-2",
	"Intel Cascade Lake": "n2-standard-2",
	"Intel Ice Lake":     "n2-standard-2",
	"AMD Rome":           "n2d-standard-2",
	"AMD Milan":          "n2d-standard-2",
}

// minCPUPlatform is "" for "Automatic", which is GCE's word for none.
func (o LaunchOptions) minCPUPlatform() string {
	if strings.EqualFold(o.MinCPUPlatform, "Automatic") {
		return ""
	}
	return o.MinCPUPlatform
}

func (o LaunchOptions) validateCPUPlatform() error {
	platform := o.minCPUPlatform()
	if platform == "" {
		return nil
	}
	if err := platformRule.Required("MinCPUPlatform", "CPU platform", platform); err != nil {
		return err
	}
	if strings.HasPrefix(o.MachineType, "e2-") {
		return validate.Errorf("MachineType", "%s takes no minimum CPU platform, like all of E2: choose another series, such as N2 or N2D", o.MachineType)
	}
	if o.MachineType == "" && platformMachineTypes[platform] == "" {
		return validate.Errorf("MachineType", "there is no default machine type for the CPU platform %q: check its spelling, or name a type that has it", platform)
	}
	return nil
}
