package builder

import (
	"bytes"
	"encoding/json"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/nodebake/nodebake/manifests"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// project is a copy of the first release's recipe and lock.
type project struct {
	t   *testing.T
	dir string
}

func newProject(t *testing.T) project {
	p := project{t, filepath.Join(t.TempDir(), "moved here")}
	check(t, os.CopyFS(p.dir, os.DirFS("../manifests/testdata/v1")))
	return p
}

func (p project) path(name string) string { return filepath.Join(p.dir, name) }

func (p project) read(name string) []byte {
	data, err := os.ReadFile(p.path(name))
	check(p.t, err)
	return data
}

func (p project) recipe(settings ...string) *manifests.Recipe {
	recipe, err := manifests.LoadRecipe(p.path("recipe.yaml"), settings...)
	check(p.t, err)
	return recipe
}

// options are offline, where a pin that is out of date cannot be resolved again, and so is an error.
func (p project) options() Options {
	return Options{LockFile: p.path("recipe.lock"), Cache: p.t.TempDir(), Offline: true}
}

func TestTheFirstReleasesLockIsCurrent(t *testing.T) {
	for name, lineEnd := range map[string]string{"LF": "\n", "CRLF, as git may check it out": "\r\n"} {
		t.Run(name, func(t *testing.T) {
			p := newProject(t)
			for _, file := range []string{"recipe.yaml", "base.yaml", "vendor.asc", "recipe.lock"} {
				check(t, os.WriteFile(p.path(file), bytes.ReplaceAll(p.read(file), []byte("\n"), []byte(lineEnd)), 0o644))
			}
			for setting, want := range map[string]error{
				"name=other":                  nil,
				"base.mirror=null":            nil,
				"images+=registry.test/new:1": ErrDownloadForbidden,
			} {
				_, changed, err := Lock(t.Context(), p.recipe(setting), LockOptions{Options: p.options()})
				if changed || !errors.Is(err, want) {
					t.Errorf("with %s: changed is %t, and the error is %v", setting, changed, err)
				}
			}
		})
	}
}

// anotherGroup returns a group, other than the primary one, that this user may give files to.
func anotherGroup(t *testing.T) int {
	if os.Geteuid() == 0 {
		return 4242
	}
	groups, err := os.Getgroups()
	check(t, err)
	i := slices.IndexFunc(groups, func(g int) bool { return g != os.Getegid() })
	if i < 0 {
		t.Fatal("this test needs root, or a user with a second group")
	}
	return groups[i]
}

func TestReplacedLockKeepsItsSymlinkGroupAndMode(t *testing.T) {
	p, group := newProject(t), anotherGroup(t)
	lock, link := p.path("recipe.lock"), p.path("link")
	check(t, errors.Join(os.Chown(lock, -1, group), os.Chmod(lock, 0o660), os.Symlink("recipe.lock", link)))
	before := p.read("recipe.lock")

	o := p.options()
	o.LockFile = link
	_, changed, err := Lock(t.Context(), p.recipe("images=null"), LockOptions{Options: o})
	check(t, err)

	if pin := []byte("busybox:1"); !changed || !bytes.Contains(before, pin) || bytes.Contains(p.read("recipe.lock"), pin) {
		t.Error("the lock did not lose the image")
	}
	if target, err := os.Readlink(link); err != nil || target != "recipe.lock" {
		t.Errorf("the symlink leads to %q: %v", target, err)
	}
	var st syscall.Stat_t
	check(t, syscall.Stat(lock, &st))
	if int(st.Gid) != group || st.Mode&0o777 != 0o660 {
		t.Errorf("the lock has group %d and mode %o", st.Gid, st.Mode)
	}
}

func TestConcurrentCallsShareARecipeWithoutModifyingIt(t *testing.T) {
	p := newProject(t)
	// As in a recipe that was built in Go, some values lack their default or their canonical spelling.
	recipe := p.recipe("secureBoot=null")
	recipe.APIVersion, recipe.Disk = "", manifests.Disk{}
	for i, version := range recipe.Kubernetes.ExtraVersions {
		recipe.Kubernetes.ExtraVersions[i] = "v" + version
	}
	for name, feature := range recipe.Features {
		feature.When.PCIVendor = "0x10DE"
		recipe.Features[name] = feature
	}
	if len(recipe.Features) == 0 {
		t.Fatal("the recipe has no map to race on")
	}
	before, err := json.Marshal(recipe)
	check(t, err)

	o := p.options()
	build := BuildOptions{Options: o, Output: t.TempDir(), Agent: p.path("vendor.asc")}
	var calls sync.WaitGroup
	for range 2 {
		calls.Go(func() {
			if _, _, err := Lock(t.Context(), recipe, LockOptions{Options: o}); err != nil {
				t.Errorf("Lock: %v", err)
			}
		})
		calls.Go(func() {
			if _, err := Mirror(t.Context(), t.TempDir(), recipe, MirrorOptions{Options: o}); !errors.Is(err, ErrDownloadForbidden) {
				t.Errorf("Mirror: %v", err)
			}
		})
		calls.Go(func() {
			// The layers have neither their downloads nor a real agent, so it fails once it has started on them.
			var started atomic.Bool
			build := build
			build.Progress = func(Event) { started.Store(true) }
			if _, err := Build(t.Context(), recipe, build); err == nil || !started.Load() {
				t.Errorf("Build: %v", err)
			}
		})
	}
	calls.Wait()

	after, err := json.Marshal(recipe)
	check(t, err)
	if !bytes.Equal(before, after) {
		t.Errorf("the recipe changed from\n%s\nto\n%s", before, after)
	}
}
