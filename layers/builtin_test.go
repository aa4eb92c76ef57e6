package layers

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

	"github.com/nodebake/nodebake/internal/build/bake"
	"github.com/nodebake/nodebake/internal/cache"
	fakeregistry "github.com/nodebake/nodebake/internal/fake/registry"
	"github.com/nodebake/nodebake/internal/fetch"
	"github.com/nodebake/nodebake/manifests"
)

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
	today := builtIn
	t.Cleanup(func() { builtIn = today })
	release := func(version string, packages ...string) {
		builtIn.packages, builtIn.mounterPackages = packages, nil
		builtIn.tools = []tool{{name: "crictl", version: version, archive: true, source: func(version, _ string) manifests.Download {
			url := server.URL + "/" + version + "/crictl.tar"
			return manifests.Download{URLs: []string{url}, ChecksumURL: url + ".sha256"}
		}}}
	}

	const fixtures = "../manifests/testdata/v1"
	recipe, err := manifests.LoadRecipe(filepath.Join(fixtures, "recipe.yaml"))
	must(t, err)
	data, err := os.ReadFile(filepath.Join(fixtures, "recipe.lock"))
	must(t, err)
	old, err := manifests.ParseLock(data)
	must(t, err)
	// The fixture is cut to a few packages.
	for _, name := range []string{"runc", cniPackage} {
		old.Base.Packages = append(old.Base.Packages, manifests.LockedPackage{Name: name})
	}
	c, err := cache.Open(t.TempDir())
	must(t, err)
	defer c.Close()
	lock := func(from *manifests.Lock, refresh bake.Refresh, offline bool) (*baker, string) {
		t.Helper()
		var log bytes.Buffer
		in := bake.Input{Recipe: recipe, Lock: from, Fetch: fetch.Options{Cache: c, Offline: offline, Log: slog.New(slog.NewTextHandler(&log, nil))}}
		in.Lock, err = Lock(t.Context(), in, refresh)
		must(t, err)
		b, err := newBaker(in)
		must(t, err)
		return b, log.String()
	}

	release("1", "libc6", "apparmor")
	for _, offline := range []bool{false, true} {
		b, log := lock(old, bake.Refresh{Frozen: !offline}, offline)
		wanted := slices.ContainsFunc(b.downloads(), func(d download) bool { return d.name == "crictl" })
		if !reflect.DeepEqual(b.lock, old) || wanted || !strings.Contains(log, "goes without: crictl, apparmor (base);") {
			t.Errorf("offline is %t: the lock has changed, crictl is wanted (%t), or the log does not say what is lacking: %s", offline, wanted, log)
		}
	}

	wantTool := func(b *baker, version string) {
		t.Helper()
		downloads := b.kubernetesDownloads()
		d := downloads[len(downloads)-1]
		found, ok := findTool(d)
		if !ok {
			t.Fatalf("%s is no tool", d.name)
		}
		binary, _, err := b.tool(t.Context(), found, d)
		must(t, err)
		view, err := (stack{{trees: append(stackOf(t, "")[0].trees, binary)}}).view()
		must(t, err)
		if content, _ := view.ReadFile("/usr/local/bin/crictl"); string(content) != "crictl /"+version {
			t.Errorf("got %q, want version %s", content, version)
		}
	}
	release("1", "libc6")
	gained, log := lock(old, bake.Refresh{}, false)
	wantTool(gained, "1")
	rest := *gained.lock
	rest.Downloads = rest.Downloads[:len(rest.Downloads)-1]
	if !reflect.DeepEqual(&rest, old) || log != "" {
		t.Errorf("the lock has not gained just crictl: %+v\n%s", gained.lock, log)
	}

	release("2", "libc6")
	kept, _ := lock(gained.lock, bake.Refresh{}, false)
	wantTool(kept, "1")
	updated, _ := lock(gained.lock, bake.Refresh{Names: []string{"crictl"}}, false)
	wantTool(updated, "2")
}
