package output

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"os/exec"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/nodebake/nodebake/internal/cache"
	fakeregistry "github.com/nodebake/nodebake/internal/fake/registry"
	"github.com/nodebake/nodebake/internal/progress"
	"github.com/nodebake/nodebake/layers"
	"github.com/nodebake/nodebake/manifests"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// outputDir is a directory that several builds write to.
type outputDir struct {
	t      *testing.T
	dir    string
	cache  *cache.Cache
	log    *slog.Logger
	hashed atomic.Int32
}

func newOutputDir(t *testing.T) *outputDir {
	return &outputDir{t: t, dir: t.TempDir(), cache: fakeregistry.Cache(t, t.TempDir()), log: slog.New(slog.DiscardHandler)}
}

func (f *outputDir) write(p Product, o Options) ([]File, error) {
	p.Lock = &manifests.Lock{}
	o.Dir, o.Cache, o.Log = f.dir, f.cache, f.log
	o.Progress = func(e progress.Event) {
		if strings.HasPrefix(e.Task, "hash ") && e.State == progress.Done {
			f.hashed.Add(1)
		}
	}
	return Write(f.t.Context(), p, o)
}

// try writes a bundle that holds just content.
func (f *outputDir) try(name, content string, o Options) ([]File, error) {
	m := &manifests.Manifest{Name: name, Kubernetes: []string{content}}
	return f.write(Product{Manifest: m, Bundle: &layers.BundlePlan{
		Manifest: m, Inputs: content,
		Write: func(_ context.Context, to io.Writer, _ func(int64)) error {
			if content == "fails" {
				return errors.New(content)
			}
			_, err := io.WriteString(to, content)
			return err
		},
	}}, o)
}

// build returns the formats that it wrote.
func (f *outputDir) build(name, content string, o Options) string {
	f.t.Helper()
	files, err := f.try(name, content, o)
	if err != nil {
		f.t.Error(err)
	}
	var written []string
	for _, file := range files {
		if !file.Unchanged {
			written = append(written, file.Format)
		}
	}
	return strings.Join(written, " ")
}

// want checks what a script prints in the directory, with single spaces between its words.
func (f *outputDir) want(script, want string) {
	f.t.Helper()
	cmd := exec.CommandContext(f.t.Context(), "sh", "-ec", script)
	cmd.Dir, cmd.Env = f.dir, append(os.Environ(), "LC_ALL=C")
	out, err := cmd.CombinedOutput()
	if got := strings.Join(strings.Fields(string(out)), " "); err != nil || got != want {
		f.t.Errorf("%s printed %q (%v), want %q", script, got, err, want)
	}
}

const checkSums = "sha256sum --check --strict SHA256SUMS"

var allRecords = Options{CycloneDX: true, Provenance: true, Checksums: true}

func TestOutputsAreWrittenAndHashedOnlyWhenStale(t *testing.T) {
	f := newOutputDir(t)
	const everything = "bundle spdx cyclonedx provenance checksums"
	for i, c := range []struct {
		content string
		options Options
		written string
		hashed  int32
	}{
		{"one", Options{}, "bundle spdx", 0},
		{"one", Options{}, "", 0},
		{"one", allRecords, "cyclonedx provenance checksums", 1},
		{"one", allRecords, "", 0},
		{"two", allRecords, everything, 1},
		{"two", allRecords, "", 0},
		{"one", allRecords, everything, 1},
	} {
		if written, hashed := f.build("a", c.content, c.options), f.hashed.Swap(0); written != c.written || hashed != c.hashed {
			t.Errorf("build %d wrote %q and hashed %d files, want %q and %d", i, written, hashed, c.written, c.hashed)
		}
		f.want("cat a.bundle.tar.zst", c.content)
	}
	f.want(checkSums, "a.bundle.tar.zst: OK a.cdx.json: OK a.provenance.json: OK a.spdx.json: OK")
}

func TestRecordsGoUnlessTheLastBuildWroteThem(t *testing.T) {
	f := newOutputDir(t)
	const all = "SHA256SUMS a.bundle.tar.zst a.cdx.json a.provenance.json a.spdx.json"
	f.build("a", "one", allRecords)
	if _, err := f.try("a", "fails", Options{}); err == nil {
		t.Error("the build did not fail")
	}
	f.want("ls -A; sha256sum --check --quiet SHA256SUMS", all)

	f.build("a", "two", Options{Checksums: true})
	f.want("ls -A; "+checkSums, "SHA256SUMS a.bundle.tar.zst a.spdx.json a.bundle.tar.zst: OK a.spdx.json: OK")
	f.build("a", "three", Options{})
	f.want("ls -A", "a.bundle.tar.zst a.spdx.json")
	f.build("a", "three", allRecords)
	f.build("a", "three", Options{})
	f.want("ls -A", "a.bundle.tar.zst a.spdx.json")
}

func TestImagesShareOneListOfChecksums(t *testing.T) {
	f, sums := newOutputDir(t), Options{Checksums: true}
	f.want(`echo x >'my notes'; printf '# ours\r\n' >SHA256SUMS; sha256sum -b ./my* >>SHA256SUMS`, "")
	var builds sync.WaitGroup
	for i := range 6 {
		builds.Go(func() { f.build(fmt.Sprint(i), "one", sums) })
	}
	builds.Wait()
	f.want(checkSums+" | grep -c OK; head -1 SHA256SUMS", "13 # ours")

	f.want("rm [2-5].*", "")
	f.build("0", "two", sums)
	if written := f.build("1", "two", Options{}); written != "bundle spdx" {
		t.Errorf("a build without checksums reports %q", written)
	}
	f.want(checkSums, "0.bundle.tar.zst: OK 0.spdx.json: OK my notes: OK")
}
