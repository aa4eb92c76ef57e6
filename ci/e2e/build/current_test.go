//go:build e2e && linux

package build

import (
	"encoding/json"
	"strings"
	"testing"
)

func TestOnlyStaleOutputsAreWritten(t *testing.T) {
	p := newProject(t, stock)
	p.sh("nodebake build")
	t.Run("inspect", func(t *testing.T) { checkInspect(project{t, p.dir}, "out/node.raw") })
	t.Run("diff", func(t *testing.T) { checkDiff(project{t, p.dir}) })
	sum := p.sh("cksum out/node.raw")
	for _, c := range []struct{ before, flags, written string }{
		{"true", "", ""},
		{"cp -p out/node.manifest.json then; printf x | dd of=out/node.raw bs=1 seek=100M conv=notrunc status=none; touch -r then out/node.raw", "", "raw"},
		{"rm out/node.manifest.json", "--format qcow2,raw", "qcow2 manifest"},
		// This one is made from the damaged disk, which the cache has kept as its spare.
		{"mv out/node.qcow2 .; touch out/node.raw", "", "raw"},
		{"cksum out/node.raw >sum; echo 'disk: {size: 3GiB}' >>nodebake.yaml", "", "raw"},
	} {
		var report struct {
			Files []struct {
				Format    string
				Unchanged bool
			}
		}
		must(t, json.Unmarshal([]byte(p.sh(c.before+"; nodebake build --offline --json "+c.flags)), &report))
		var written []string
		for _, f := range report.Files {
			if !f.Unchanged {
				written = append(written, f.Format)
			}
		}
		if got := strings.Join(written, " "); got != c.written {
			t.Errorf("after %s it wrote %q, want %q", c.before, got, c.written)
		}
	}
	wantAll(t, p.sh("nodebake diff node.qcow2 out/node.raw"), "partition root   changed   1982 MiB   3006 MiB\n\nDifferences: 1 changed.")
	if got := p.sh("cat sum"); got != sum {
		t.Errorf("the damaged disk was repaired to %s, not %s", got, sum)
	}
}
