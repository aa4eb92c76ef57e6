//go:build e2e && linux

package build

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/nodebake/nodebake/ci/internal/harness"
)

// damage flips a bit in each file of the project's cache that matches pattern and holds text, where the text is.
// With no text it flips one in the middle.
func (p project) damage(pattern, text string) {
	p.t.Helper()
	files, err := filepath.Glob(p.path("cache/v1/" + pattern))
	must(p.t, err)
	damaged := 0
	for _, file := range files {
		data, err := os.ReadFile(file)
		must(p.t, err)
		at := len(data) / 2
		if text != "" {
			at = bytes.Index(data, []byte(text))
		}
		if at < 0 || len(data) == 0 {
			continue
		}
		f, err := os.OpenFile(file, os.O_WRONLY, 0)
		must(p.t, err)
		_, err = f.WriteAt([]byte{data[at] ^ 1}, int64(at))
		must(p.t, err)
		must(p.t, f.Close())
		damaged++
	}
	if damaged == 0 {
		p.t.Fatalf("no %s in the cache holds %q", pattern, text)
	}
}

// wantRepaired builds, and checks that it says what it discarded and that the outputs are those in the directory "sound".
func (p project) wantRepaired(flags string) {
	p.t.Helper()
	r := p.try("rm -rf out; nodebake build --cache cache " + flags)
	if r.ExitCode != 0 || !strings.Contains(r.Stderr, "discarded a corrupt cache entry") {
		p.t.Errorf("want a warning and exit 0, got %v", r)
	}
	p.sh("diff -r sound out >&2")
}

// damageProject has a cache of its own, which starts with a copy of the shared cache's layers for this recipe.
func damageProject(t *testing.T, recipe string) project {
	p := newProject(t, stock+recipe)
	p.write("site/motd", "the text of a cached file\n")
	p.sh(`tar -cf site.tar site; touch before; nodebake build -o sound; mkdir -p cache/v1/trees
		find "$NODEBAKE_CACHE/v1/trees" -mindepth 1 -maxdepth 1 -newer before -exec cp -r -t cache/v1/trees {} +`)
	return p
}

const siteFiles = "files: [{path: /opt, from: site.tar, extract: true}]\n"

func TestDamagedCacheIsRebuilt(t *testing.T) {
	p := damageProject(t, siteFiles)
	p.damage("trees/*/data", "the text of a cached file")
	p.wantRepaired("")
	if r := p.try("nodebake build --cache cache"); strings.Contains(r.Stderr, "corrupt") || !strings.Contains(r.Stdout, "node.raw (unchanged)") {
		t.Errorf("the next build found more to do: %v", r)
	}
}

func TestManyTinyEntriesFitTheSmallestDisk(t *testing.T) {
	recipe := stock + "images: [" + harness.Busybox + "]\nfiles:\n"
	for i := range 1000 {
		recipe += fmt.Sprintf("- {path: /etc/tiny/%d, content: x}\n", i)
	}
	p := newProject(t, recipe)
	if size := p.sh("nodebake build >&2; nodebake verify out/node.raw >&2; stat -c %s out/node.raw"); size != fmt.Sprint(2<<30) {
		t.Errorf("the disk has %s bytes, want 2 GiB", size)
	}
}
