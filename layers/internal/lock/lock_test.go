package lock

import (
	"bytes"
	"crypto/sha256"
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"os"
	"path"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/nodebake/nodebake/internal/build/tree"
	"github.com/nodebake/nodebake/internal/cache"
	fakeregistry "github.com/nodebake/nodebake/internal/fake/registry"
	"github.com/nodebake/nodebake/internal/fetch"
	"github.com/nodebake/nodebake/layers/internal/download"
	"github.com/nodebake/nodebake/layers/internal/layer"
	"github.com/nodebake/nodebake/layers/internal/layertest"
	"github.com/nodebake/nodebake/layers/internal/parallel"
	"github.com/nodebake/nodebake/layers/internal/plan"
	"github.com/nodebake/nodebake/manifests"
)

// firstRelease returns the plan of the recipe and lock that release 0.1.0 wrote.
func firstRelease(t *testing.T) plan.Plan {
	const fixtures = "../../../manifests/testdata/v1"
	recipe, err := manifests.LoadRecipe(filepath.Join(fixtures, "recipe.yaml"))
	layertest.Must(t, err)
	old, err := manifests.ParseLock(fakeregistry.Must(os.ReadFile(filepath.Join(fixtures, "recipe.lock"))))
	layertest.Must(t, err)
	p := fakeregistry.Must(plan.New(recipe, old))
	// The fixture is cut to a few packages.
	for _, name := range []string{"runc", p.Release.Runtime.CNI.Package} {
		old.Base.Packages = append(old.Base.Packages, manifests.LockedPackage{Name: name})
	}
	return p
}

// A later release has the tool crictl and the package apparmor, and is given the first release's lock.
func TestALaterReleasesBuiltIns(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		archive := fakeregistry.Tar(fakeregistry.File("crictl", "crictl "+path.Dir(r.URL.Path)), fakeregistry.File("LICENSE", ""))
		if path.Ext(r.URL.Path) == ".sha256" {
			archive = fmt.Appendf(nil, "%x\n", sha256.Sum256(archive))
		}
		_, _ = w.Write(archive)
	}))
	defer server.Close()
	first, c := firstRelease(t), layertest.Cache(t, t.TempDir())
	release := func(from plan.Plan, version string, packages ...string) plan.Plan {
		from.Release.Base.Packages, from.Release.Mounter.Packages = packages, nil
		from.Tools = []plan.Tool{{Name: "crictl", Version: version, InArchive: true, Source: func(version, _ string) manifests.Download {
			url := server.URL + "/" + version + "/crictl.tar"
			return manifests.Download{URLs: []string{url}, ChecksumURL: url + ".sha256"}
		}}}
		return from
	}
	update := func(p plan.Plan, refresh Refresh, offline bool) (plan.Plan, string) {
		t.Helper()
		var log bytes.Buffer
		lock, err := Update(t.Context(), p, refresh, fetch.Options{Cache: c, Offline: offline, Log: slog.New(slog.NewTextHandler(&log, nil))})
		layertest.Must(t, err)
		p.Lock = lock
		return p, log.String()
	}

	for _, offline := range []bool{false, true} {
		p, log := update(release(first, "1", "libc6", "apparmor"), Refresh{Frozen: !offline}, offline)
		wanted := slices.ContainsFunc(p.Downloads(), func(d plan.Download) bool { return d.Name == "crictl" })
		if !reflect.DeepEqual(p.Lock, first.Lock) || wanted || !strings.Contains(log, "crictl, apparmor (base);") {
			t.Errorf("offline is %t: the lock has changed, crictl is wanted (%t), or the log does not say what is missing: %s", offline, wanted, log)
		}
	}

	wantTool := func(p plan.Plan, version string) {
		t.Helper()
		downloads := p.KubernetesDownloads()
		binary, _, err := download.New(p, fetch.Options{Cache: c}).Binary(t.Context(), downloads[len(downloads)-1])
		layertest.Must(t, err)
		view := layertest.View(t, layer.Stack{{Trees: []*tree.Tree{binary}}})
		if content, _ := view.ReadFile("/usr/local/bin/crictl"); string(content) != "crictl /"+version {
			t.Errorf("got %q, want version %s", content, version)
		}
	}
	gained, log := update(release(first, "1", "libc6"), Refresh{}, false)
	wantTool(gained, "1")
	rest := *gained.Lock
	rest.Downloads = rest.Downloads[:len(rest.Downloads)-1]
	if !reflect.DeepEqual(&rest, first.Lock) || log != "" {
		t.Errorf("the lock has not gained just crictl: %+v\n%s", gained.Lock, log)
	}

	kept, _ := update(release(gained, "2", "libc6"), Refresh{}, false)
	wantTool(kept, "1")
	updated, _ := update(release(gained, "2", "libc6"), Refresh{Names: []string{"crictl"}}, false)
	wantTool(updated, "2")
}

// Several builds may share one recipe and lock. Under -race this also finds a write of an equal value.
func TestUpdateLeavesItsInputsAlone(t *testing.T) {
	p, o := firstRelease(t), layertest.Offline(t)
	before := cache.Key(p.Recipe, p.Lock)
	err := parallel.Each(t.Context(), []Refresh{{}, {Frozen: true}}, func(refresh Refresh) error {
		_, err := Update(t.Context(), p, refresh, o)
		return err
	})
	if err != nil || cache.Key(p.Recipe, p.Lock) != before {
		t.Errorf("the recipe or the lock has changed, or locking failed: %v", err)
	}
}
