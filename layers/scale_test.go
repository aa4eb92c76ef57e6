package layers

import (
	"fmt"
	"strings"
	"testing"

	"github.com/nodebake/nodebake/manifests"
)

// Allocations stand for work here: each digest of a download makes some.
func TestTenTimesTheDownloadsCostTenTimesAsMuch(t *testing.T) {
	cost := func(downloads int) float64 {
		var recipe strings.Builder
		recipe.WriteString("files:\n")
		for i := range downloads {
			fmt.Fprintf(&recipe, "- {path: /opt/%d, urls: [https://files.test/%[1]d], sha256: '%064[1]d'}\n", i)
		}
		b := testBaker(t, recipe.String(), map[string]string{})
		old := &manifests.Lock{}
		for _, d := range b.downloads() {
			old.Downloads = append(old.Downloads, manifests.LockedDownload{Recipe: d.digest(), SHA256: d.SHA256})
		}
		return testing.AllocsPerRun(1, func() {
			k := &locker{baker: b, old: old, seen: map[string]bool{}}
			must(t, k.lockDownloads(t.Context()))
		})
	}
	if few, many := cost(100), cost(1000); many > 12*few {
		t.Errorf("100 downloads take %.0f allocations, and 1000 take %.0f", few, many)
	}
}
