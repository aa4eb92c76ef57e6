package layers

import (
	"log/slog"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/nodebake/nodebake/internal/build/bake"
	"github.com/nodebake/nodebake/internal/build/tree"
	"github.com/nodebake/nodebake/internal/cache"
	"github.com/nodebake/nodebake/internal/fetch"
	"github.com/nodebake/nodebake/internal/version"
	"github.com/nodebake/nodebake/manifests"
)

// testBaker is offline, for a recipe that has more lines after the required ones, and whose folder holds files.
func testBaker(t *testing.T, more string, files map[string]string) *baker {
	t.Helper()
	dir := t.TempDir()
	files["nodebake.yaml"] = "name: t\nbase: {}\nkubernetes: {version: 1.34.3}\n" + more
	for name, content := range files {
		name = filepath.Join(dir, name)
		writeFile(t, name, content)
	}
	recipe, err := manifests.LoadRecipe(filepath.Join(dir, "nodebake.yaml"))
	must(t, err)
	c, err := cache.Open(t.TempDir())
	must(t, err)
	t.Cleanup(func() { _ = c.Close() })
	b, err := newBaker(bake.Input{Recipe: recipe, Lock: &manifests.Lock{}, Fetch: fetch.Options{Cache: c, Offline: true, Log: slog.New(slog.DiscardHandler)}})
	must(t, err)
	return b
}

// writeFile writes a file that all may read, and its parents.
func writeFile(t *testing.T, name, content string) {
	t.Helper()
	mode := os.FileMode(0o644)
	if strings.HasPrefix(content, "#!") {
		mode = 0o755
	}
	must(t, os.MkdirAll(filepath.Dir(name), 0o755))
	must(t, os.WriteFile(name, []byte(content), mode))
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantError(t *testing.T, err error, want string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), want) {
		t.Errorf("got the error %v, want one with %q", err, want)
	}
}

func text(p, content string) tree.Entry { return tree.NewFile(p, 0o644, []byte(content)) }

func stackOf(t *testing.T, name string, entries ...tree.Entry) stack {
	t.Helper()
	l, err := (&layer{name: name, replaces: true}).with(entries...)
	must(t, err)
	return stack{l}
}

func TestCheckAgent(t *testing.T) {
	file := filepath.Join(t.TempDir(), "agent")
	cmd := exec.Command("go", "build", "-o", file, "../cmd/nodebake-agent")
	cmd.Env = append(os.Environ(), "CGO_ENABLED=0", "GOOS=linux", "GOARCH=amd64")
	if out, err := cmd.CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
	read := func(path string) []byte {
		data, err := os.ReadFile(path)
		must(t, err)
		return data
	}
	agent := read(file)
	must(t, checkAgent(agent, "amd64"))
	wantError(t, checkAgent(agent, "arm64"), "EM_X86_64")
	other := strings.Repeat("9", len(version.Release()))
	wantError(t, checkAgent([]byte(strings.ReplaceAll(string(agent), version.Stamp, version.StampPrefix+other+";")), "amd64"), "release "+other)
	wantError(t, checkAgent(read("/bin/sh"), "amd64"), "not static")
	wantError(t, checkAgent([]byte("#!/bin/sh"), "amd64"), "not a Linux program")
}

func TestAScriptCannotUndoALayerThatItDoesNotSee(t *testing.T) {
	seen := stackOf(t, "base", text("/etc/passwd", "root"), text("/etc/motd", "hello"))
	all := append(slices.Clone(seen), stackOf(t, "run[0]", text("/etc/passwd", "root ops"))...)
	must(t, checkUnseen(stackOf(t, "run[1]", text("/etc/motd", "new"), text("/new", ""))[0].trees[0], seen, all))
	wantError(t, checkUnseen(stackOf(t, "run[1]", text("/etc/passwd", "root dev"))[0].trees[0], seen, all), "/etc/passwd")
	wantError(t, checkUnseen(stackOf(t, "run[1]", tree.Entry{Path: "/etc", Type: tree.Deleted})[0].trees[0], seen, all), "/etc/passwd")
}

func TestSealKeepsDeletionsAndCleanupEmptiesTheRest(t *testing.T) {
	changes := tree.NewBuilder()
	must(t, changes.AddAll(tree.Entry{Path: "/var/tmp/stage/token", Type: tree.Deleted}, text("/var/tmp/stage/junk", ""), text("/etc/ssl/private/ssl-cert-snakeoil.key", "")))
	must(t, seal(changes))
	s := append(stackOf(t, "files[0]", text("/var/tmp/stage/token", ""), text("/tmp/staged", "")), &layer{trees: []*tree.Tree{changes.Tree()}, replaces: true})
	files := func() (paths []string) {
		view, err := s.view()
		must(t, err)
		view.Walk("/", func(e *tree.Entry) {
			if e.Type == tree.File {
				paths = append(paths, e.Path)
			}
		})
		return paths
	}
	if got := files(); !slices.Equal(got, []string{"/tmp/staged"}) {
		t.Errorf("the next script sees %v", got)
	}
	s, err := (&baker{}).push(t.Context(), s, cleanupStep())
	if got := files(); err != nil || got != nil {
		t.Errorf("the image holds %v, %v", got, err)
	}
}

func TestSearcherFindsWhatSpansWrites(t *testing.T) {
	s := &searcher{want: []byte("needle")}
	for _, chunk := range []string{"hay ne", "ed", "l"} {
		_, _ = s.Write([]byte(chunk))
	}
	if s.found {
		t.Error("found a part")
	}
	if _, _ = s.Write([]byte("e hay")); !s.found {
		t.Error("missed the whole")
	}
}
