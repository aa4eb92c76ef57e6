//go:build e2e && slow && linux

package build

import (
	"debug/buildinfo"
	"encoding/json"
	"fmt"
	"io/fs"
	"maps"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/nodebake/nodebake/ci/internal/harness"
)

// govulncheck returns the fixed version of each advisory in a binary, by "PATH MODULE ID".
func (p project) govulncheck(db, path string) map[string]string {
	out := p.sh(fmt.Sprintf("export XDG_CONFIG_HOME=$PWD/config; go telemetry off; %q -db %q -mode binary -scan module -format json root%s",
		toolPath(p.t, "govulncheck", "bin/govulncheck"), "file://"+db, path), unshare("--net")...)
	found := map[string]string{}
	for messages := json.NewDecoder(strings.NewReader(out)); messages.More(); {
		var message struct {
			Finding *struct {
				OSV          string
				FixedVersion string `json:"fixed_version"`
				Trace        []struct{ Module string }
			}
		}
		must(p.t, messages.Decode(&message))
		if f := message.Finding; f != nil {
			found[path+" "+f.Trace[0].Module+" "+f.OSV] = f.FixedVersion
		}
	}
	return found
}

// The older Kubernetes has enough advisories to compare. Its binaries, like upstream's, do not record their own version.
func TestScanFindsWhatGovulncheckFinds(t *testing.T) {
	db := toolPath(t, "vulndb", "osv")
	p := newProject(t, strings.Replace(stock, harness.Kubernetes, harness.OlderKubernetes, 1))
	p.sh("nodebake build; mkdir root")
	disk{t, p.path("out/node.raw")}.debugfs(fmt.Sprintf("rdump /usr /opt %q", p.path("root")))

	theirs, unversioned, binaries := map[string]string{}, map[string]bool{}, 0
	must(t, filepath.WalkDir(p.path("root"), func(name string, entry fs.DirEntry, err error) error {
		if err != nil || !entry.Type().IsRegular() {
			return err
		}
		if info, _ := buildinfo.ReadFile(name); info != nil {
			path := strings.TrimPrefix(name, p.path("root"))
			maps.Copy(theirs, p.govulncheck(db, path))
			unversioned[path+" "+info.Main.Path] = info.Main.Version == "(devel)"
			binaries++
		}
		return nil
	}))

	report, ours := p.scan("out/node.raw", db), map[string]string{}
	var onlyOurs []string
	for _, f := range report.Findings {
		for _, path := range f.In {
			// govulncheck passes over a main module without a version. nodebake has that from the manifest.
			if unversioned[path+" "+f.Package] {
				onlyOurs = append(onlyOurs, filepath.Base(path)+" "+f.ID)
			} else {
				ours[path+" "+f.Package+" "+f.ID] = f.Fixed
			}
		}
	}
	t.Logf("%d records, %d binaries, %d findings in both, and in main modules without a version %q", report.Data[0].Records, binaries, len(ours), onlyOurs)
	wantSame(t, "govulncheck", lines(theirs), lines(ours))
	if report.Programs != binaries || len(theirs) < 100 || !slices.Contains(onlyOurs, "kubelet GO-2025-3521") {
		t.Errorf("nodebake found %d of %d binaries, and govulncheck %d advisories", report.Programs, binaries, len(theirs))
	}
}
