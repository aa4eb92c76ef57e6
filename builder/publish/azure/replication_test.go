//go:build linux

package azure

import (
	"fmt"
	"strings"
	"testing"

	"github.com/nodebake/nodebake/builder/publish/azure/internal/client"
	"github.com/nodebake/nodebake/builder/publish/azure/internal/gallery"
	"github.com/nodebake/nodebake/builder/publish/internal/cloudtest"
)

// replicas has "REGION COUNT STORAGE" for each of a version's regions.
func (w *world) replicas(name string) string {
	var all []string
	for _, target := range gallery.Publishing(w.version(name)).TargetRegions {
		all = append(all, fmt.Sprint(client.RegionName(*target.Name), " ", *target.RegionalReplicaCount, " ", *target.StorageAccountType))
	}
	return strings.Join(all, ", ")
}

func TestReplicas(t *testing.T) {
	w, image := newWorld(t), tinyImage(t, 1)
	options := func(replicas int, zoneRedundant bool, regions ...string) Options {
		o := w.options()
		o.Replicas, o.ZoneRedundant, o.TargetRegions = replicas, zoneRedundant, regions
		return o
	}
	for _, step := range []struct {
		o    Options
		want string
	}{
		{options(3, true, "eastus"), "westeurope 3 Standard_ZRS, eastus 3 Standard_ZRS"},
		{options(0, false, "eastus"), "westeurope 3 Standard_ZRS, eastus 3 Standard_ZRS"},
		{options(2, true), "westeurope 2 Standard_ZRS, eastus 3 Standard_ZRS"},
		{options(0, false, "westus"), "westeurope 2 Standard_ZRS, eastus 3 Standard_ZRS, westus 1 Standard_LRS"},
		{options(48, false, "eastus"), "westeurope 48 Standard_ZRS, eastus 48 Standard_ZRS, westus 1 Standard_LRS"},
	} {
		w.publish(image, step.o)
		if got := w.replicas("1.0.0"); got != step.want {
			t.Errorf("got %s, want %s", got, step.want)
		}
	}
	changes := w.Changes()
	for want, o := range map[string]Options{
		"ZoneRedundant: not zone-redundant in westus": options(0, true, "westus"),
		"Replicas: would have 101":                    options(52, false),
	} {
		_, err := w.tryPublish(t.Context(), image, o)
		cloudtest.WantUsageError(t, err, want)
	}
	if w.Changes() != changes {
		t.Error("the version was changed")
	}
	_, err := w.tryPublish(t.Context(), tinyImage(t, 2), options(0, true, "westus"))
	cloudtest.WantError(t, err, "Standard_ZRS is not supported")
	w.only(versionID)
}
