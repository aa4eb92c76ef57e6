package mirror

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/nodebake/nodebake/internal/cache"
	"github.com/nodebake/nodebake/internal/fetch"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// download is a URL and what a lock pins for it.
type download struct{ url, content string }

func (d download) file(t *testing.T) File {
	name, err := fetch.MirrorNameOf(d.url)
	must(t, err)
	return File{name, fmt.Sprintf("%x", sha256.Sum256([]byte(d.content)))}
}

// run is one run for a lock. sha256sum then judges the mirror.
func run(t *testing.T, dir string, downloads ...download) Totals {
	t.Helper()
	w, err := Open(t.Context(), dir, nil)
	must(t, err)
	for _, d := range downloads {
		_, err := w.Add(d.file(t), strings.NewReader(d.content))
		must(t, err)
	}
	must(t, w.Close())
	check := exec.CommandContext(t.Context(), "sha256sum", "--check", "--strict", sumsFile)
	check.Dir = dir
	if out, err := check.CombinedOutput(); err != nil {
		t.Errorf("sha256sum: %v\n%s", err, out)
	}
	return w.Totals()
}

// wantServed downloads into an empty cache, from the directory and over HTTP.
func wantServed(t *testing.T, dir string, downloads ...download) {
	t.Helper()
	server := httptest.NewServer(http.FileServer(http.Dir(dir)))
	defer server.Close()
	for _, mirror := range []string{dir, server.URL} {
		c, err := cache.Open(t.TempDir())
		must(t, err)
		defer c.Close()
		client := fetch.New(fetch.Options{Cache: c, Mirror: mirror, MirrorOnly: true})
		for _, d := range downloads {
			if _, err := client.Get(t.Context(), fetch.Request{Name: d.content, URLs: []string{d.url}, SHA256: d.file(t).SHA256}); err != nil {
				t.Error(err)
			}
		}
	}
}

func files(t *testing.T, dir string) (names string) {
	must(t, fs.WalkDir(os.DirFS(dir), ".", func(name string, d fs.DirEntry, err error) error {
		if err == nil && !d.IsDir() {
			names += name + " "
		}
		return err
	}))
	return names
}

func TestEveryURLFindsAPlace(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "mirror")
	must(t, os.Mkdir(dir, 0o777))
	var all []download
	for i, path := range []string{
		"/get?id=1&token=hunter2", "/get?id=2&token=hunter2", "/get/below", "/directory/file", "/directory", "/", "", "/../../../out",
		"/a%20b+c%25", "/new%0Aline", "/back%5Cslash", "/nul%00", "/.nodebake-x", "/long/" + strings.Repeat("x", 300),
	} {
		all = append(all, download{"https://user:hunter2@example.test:8443" + path, fmt.Sprint("content ", i)})
	}
	if got := run(t, dir, all...); got.Copied != len(all) || got.Files != len(all) || got.Repaired != 0 {
		t.Errorf("the first run: %+v", got)
	}
	if got := run(t, dir, all...); got.Copied != 0 || got.Files != len(all) {
		t.Errorf("the second run: %+v", got)
	}
	wantServed(t, dir, all...)
	if names := files(t, filepath.Dir(dir)); strings.Contains(names, "hunter2") || strings.Count(names, "mirror/") != len(all)+2 {
		t.Errorf("the files are %s", names)
	}
}

func TestLocksShareAPlace(t *testing.T) {
	dir := t.TempDir()
	old, current := download{"https://example.test/latest", "old"}, download{"https://example.test/latest", "new"}
	for i, d := range []download{old, current, old, current} {
		if got := run(t, dir, d); got.Repaired != 0 || (got.Copied == 1) != (i < 2) {
			t.Errorf("run %d: %+v", i, got)
		}
	}
	wantServed(t, dir, old, current)
	before := files(t, dir)

	for _, name := range []string{current.file(t).Name, byDigest(old.file(t).SHA256)} {
		must(t, os.WriteFile(filepath.Join(dir, name), []byte("rot"), 0o600))
	}
	must(t, os.WriteFile(filepath.Join(dir, "files", tempPrefix+"of-a-killed-run"), nil, 0o600))
	if got := run(t, dir, old, current); got.Repaired != 2 || files(t, dir) != before {
		t.Errorf("repairing: %+v, and the files are %s", got, files(t, dir))
	}
	wantServed(t, dir, old, current)
}

func TestAKilledRunsFileIsKept(t *testing.T) {
	const url = "https://example.test/latest"
	dir, first, second, third := t.TempDir(), download{url, "1"}, download{url, "2"}, download{url, "3"}
	run(t, dir, first)
	killed, err := Open(t.Context(), dir, nil)
	must(t, err)
	_, err = killed.Add(second.file(t), strings.NewReader(second.content))
	must(t, err)
	killed.unlock()
	run(t, dir, third)
	wantServed(t, dir, first, second, third)
}

func TestAFileFromElsewhereIsKept(t *testing.T) {
	dir := t.TempDir()
	theirs, ours := download{"https://example.test/f", "theirs"}, download{"https://example.test/f", "ours"}
	run(t, dir, theirs)
	must(t, os.Remove(filepath.Join(dir, sumsFile)))
	run(t, dir, ours)
	wantServed(t, dir, theirs, ours)
}

func TestAFailedCopyLeavesNothing(t *testing.T) {
	dir, d := t.TempDir(), download{"https://example.test/f", "content"}
	w, err := Open(t.Context(), dir, nil)
	must(t, err)
	defer w.Close()
	for _, content := range []io.Reader{iotest.TimeoutReader(strings.NewReader("cont")), strings.NewReader("another")} {
		if _, err := w.Add(d.file(t), content); err == nil || files(t, dir) != lockFile+" " {
			t.Errorf("got %v, and the files %s", err, files(t, dir))
		}
	}
}

func TestOneWriterAtATime(t *testing.T) {
	dir := t.TempDir()
	first, err := Open(t.Context(), dir, nil)
	must(t, err)
	ctx, cancel := context.WithCancel(t.Context())
	if _, err := Open(ctx, dir, cancel); !errors.Is(err, context.Canceled) {
		t.Fatalf("beside another writer: %v", err)
	}
	second, err := Open(t.Context(), dir, func() { must(t, first.Close()) })
	must(t, err)
	must(t, second.Close())
}
