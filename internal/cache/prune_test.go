package cache

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"
)

const day = 24 * time.Hour

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func writeFile(t *testing.T, path string, size int) {
	t.Helper()
	must(t, os.MkdirAll(filepath.Dir(path), 0o700))
	must(t, os.WriteFile(path, []byte(strings.Repeat("x", size)), 0o600))
}

func exists(path string) bool {
	_, err := os.Lstat(path)
	return err == nil
}

// aged returns a cache with an entry of about 64 KiB in each of the directories, the first used a day ago, the second two, and so on.
func aged(t *testing.T, subdirs ...string) (dir string) {
	dir = t.TempDir()
	c := open(t, dir)
	for i, subdir := range subdirs {
		path, used := c.Path(subdir, Key(subdir)), time.Now().Add(-time.Duration(i+1)*day)
		if subdir == Trees {
			writeFile(t, filepath.Join(path, "data"), 64<<10)
		} else {
			writeFile(t, path, 64<<10)
		}
		must(t, os.Chtimes(path, used, used))
	}
	must(t, c.Close())
	return dir
}

func prune(t *testing.T, dir string, p Policy) (removed string) {
	t.Helper()
	pruned, err := Prune(t.Context(), dir, p)
	must(t, err)
	var kinds []string
	for _, e := range pruned.Removed {
		kinds = append(kinds, e.Subdir)
		if exists(e.Path) != p.DryRun {
			t.Errorf("%s: it is reported as removed, and exists is %t", e.Path, exists(e.Path))
		}
	}
	for _, e := range pruned.Kept {
		if !exists(e.Path) {
			t.Errorf("%s is reported as kept", e.Path)
		}
	}
	return strings.Join(kinds, " ")
}

func TestPolicies(t *testing.T) {
	for name, test := range map[string]struct {
		Policy
		want string
	}{
		"none":         {Policy{}, ""},
		"all":          {Policy{All: true}, "locks outputs aliases spare partial trees blobs"},
		"age":          {Policy{UnusedSince: time.Now().Add(-5*day - time.Hour)}, "locks outputs"},
		"size":         {Policy{MaxSize: 150 << 10}, "locks outputs aliases spare partial"},
		"age and size": {Policy{MaxSize: 1 << 30, UnusedSince: time.Now().Add(-6*day - time.Hour)}, "locks"},
	} {
		dir := aged(t, Blobs, Trees, Partial, Spare, Aliases, Stamps, Locks)
		for _, test.DryRun = range []bool{true, false} {
			if got := prune(t, dir, test.Policy); got != test.want {
				t.Errorf("%s, with DryRun %t: removed %q, want %q", name, test.DryRun, got, test.want)
			}
		}
	}
}

func TestUseMakesAnEntryYoung(t *testing.T) {
	dir := aged(t, Blobs, Trees)
	c := open(t, dir)
	_, err := c.Tree(Key(Trees))
	must(t, errors.Join(err, c.Close()))
	if got := prune(t, dir, Policy{MaxSize: 100 << 10}); got != Blobs {
		t.Errorf("removed %q", got)
	}
}

func TestPruneSparesWhatARunningBuildUses(t *testing.T) {
	dir := aged(t, Blobs, Trees)
	running, killed := open(t, dir), open(t, dir)
	blob, err := running.Put(strings.NewReader("content"))
	must(t, err)
	unlock, err := running.Lock(t.Context(), "name")
	must(t, err)
	defer unlock()
	_, err = killed.Tree(Key(Trees))
	must(t, errors.Join(err, killed.scratch.held.Close()))

	if got := prune(t, dir, Policy{All: true}); got != "blobs tmp trees" && got != "blobs trees tmp" {
		t.Errorf("removed %q", got)
	}
	for _, path := range []string{blob.Path, running.scratch.dir, running.Path(Locks, Key("name"))} {
		if !exists(path) {
			t.Errorf("%s is gone", path)
		}
	}
}

func TestRemoveLooksAgain(t *testing.T) {
	for _, finished := range []bool{false, true} {
		dir := aged(t, Trees)
		before, err := Survey(dir)
		must(t, err)
		c := open(t, dir)
		path, err := c.Tree(Key(Trees))
		must(t, err)
		e := before.Entries[0]
		if finished {
			must(t, c.Close())
		} else { // no clock may decide this
			must(t, os.Chtimes(path, e.LastUsed, e.LastUsed))
		}
		if gone, err := remove(&before.Entries[0]); gone || err != nil || !exists(path) {
			t.Errorf("with finished %t: gone is %t, %v", finished, gone, err)
		}
	}
}

func TestPruneLeavesOthersFilesAlone(t *testing.T) {
	others := []string{"notes.txt", "v1/blobs/mine", "v1/trees/oak/leaf", "v1/tmp/build-notes/file", "v0/tmp/x", "v2/blobs/" + Key("x"), "blobs/" + Key("x")}
	cache, foreign, target := aged(t, Blobs), t.TempDir(), filepath.Join(t.TempDir(), "file")
	for _, name := range others {
		writeFile(t, filepath.Join(cache, name), 1)
		writeFile(t, filepath.Join(foreign, name), 1)
	}
	writeFile(t, target, 1)
	must(t, os.Symlink(filepath.Dir(target), filepath.Join(cache, "v1/trees", Key("link"))))

	prune(t, cache, Policy{All: true})
	if _, err := Prune(t.Context(), foreign, Policy{All: true}); !errors.Is(err, ErrNotACache) {
		t.Errorf("got %v", err)
	}
	open(t, foreign) // as a build with a mistaken --cache does
	lost := slices.DeleteFunc(others, func(name string) bool {
		return exists(filepath.Join(cache, name)) && exists(filepath.Join(foreign, name))
	})
	if len(lost) > 0 || !exists(target) {
		t.Errorf("lost %v, or a link's target", lost)
	}
	absent := filepath.Join(t.TempDir(), "absent")
	prune(t, absent, Policy{All: true})
	if exists(absent) {
		t.Error("pruning made a cache")
	}
}
