package builder

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/nodebake/nodebake/internal/build/bake"
	fakeregistry "github.com/nodebake/nodebake/internal/fake/registry"
	"github.com/nodebake/nodebake/internal/fetch"
	"github.com/nodebake/nodebake/internal/progress"
	"github.com/nodebake/nodebake/manifests"
)

// outputFolder takes builds of bundles whose content is one word.
type outputFolder struct {
	t      *testing.T
	dir    string
	in     bake.Input
	hashed atomic.Int32
}

func newOutputFolder(t *testing.T) *outputFolder {
	f := &outputFolder{t: t, dir: t.TempDir()}
	f.in = bake.Input{Output: f.dir, Recipe: &manifests.Recipe{}, Lock: &manifests.Lock{}, Fetch: fetch.Options{
		Cache: fakeregistry.Cache(t, t.TempDir()), Log: slog.New(slog.DiscardHandler),
		Progress: func(e progress.Event) {
			if strings.HasPrefix(e.Task, "hash ") && e.State == progress.Done {
				f.hashed.Add(1)
			}
		},
	}}
	return f
}

func (f *outputFolder) try(name, content string, o BuildOptions) ([]File, error) {
	m := &manifests.Manifest{Name: name, Kubernetes: []string{content}}
	return o.writeOutputs(f.t.Context(), f.in, product{manifest: m, bundle: &bake.Bundle{
		Manifest: m, Inputs: content,
		Write: func(_ context.Context, to io.Writer, _ func(int64)) error {
			if content == "fails" {
				return errors.New(content)
			}
			_, err := io.WriteString(to, content)
			return err
		},
	}})
}

// build returns the formats that it wrote.
func (f *outputFolder) build(name, content string, o BuildOptions) string {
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

// want checks what a script prints in the folder, with single spaces between its words.
func (f *outputFolder) want(script, want string) {
	f.t.Helper()
	cmd := exec.CommandContext(f.t.Context(), "sh", "-ec", script)
	cmd.Dir, cmd.Env = f.dir, append(os.Environ(), "LC_ALL=C")
	out, err := cmd.CombinedOutput()
	if got := strings.Join(strings.Fields(string(out)), " "); err != nil || got != want {
		f.t.Errorf("%s printed %q (%v), want %q", script, got, err, want)
	}
}

const checkSums = "sha256sum --check --strict SHA256SUMS"

var allRecords = BuildOptions{CycloneDX: true, Provenance: true, Checksums: true}

func TestOutputsAreWrittenAndHashedOnlyWhenStale(t *testing.T) {
	f := newOutputFolder(t)
	const everything = "bundle spdx cyclonedx provenance checksums"
	for i, c := range []struct {
		content string
		options BuildOptions
		written string
		hashed  int32
	}{
		{"one", BuildOptions{}, "bundle spdx", 0},
		{"one", BuildOptions{}, "", 0},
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
	f := newOutputFolder(t)
	const all = "SHA256SUMS a.bundle.tar.zst a.cdx.json a.provenance.json a.spdx.json"
	f.build("a", "one", allRecords)
	if _, err := f.try("a", "fails", BuildOptions{}); err == nil {
		t.Error("the build did not fail")
	}
	f.want("ls -A; sha256sum --check --quiet SHA256SUMS", all)

	f.build("a", "two", BuildOptions{Checksums: true})
	f.want("ls -A; "+checkSums, "SHA256SUMS a.bundle.tar.zst a.spdx.json a.bundle.tar.zst: OK a.spdx.json: OK")
	f.build("a", "three", BuildOptions{})
	f.want("ls -A", "a.bundle.tar.zst a.spdx.json")
	f.build("a", "three", allRecords)
	f.build("a", "three", BuildOptions{})
	f.want("ls -A", "a.bundle.tar.zst a.spdx.json")
}

func TestImagesShareOneListOfChecksums(t *testing.T) {
	f, sums := newOutputFolder(t), BuildOptions{Checksums: true}
	f.want(`echo x >'my notes'; printf '# ours\r\n' >SHA256SUMS; sha256sum -b ./my* >>SHA256SUMS`, "")
	var builds sync.WaitGroup
	for i := range 6 {
		builds.Go(func() { f.build(fmt.Sprint(i), "one", sums) })
	}
	builds.Wait()
	f.want(checkSums+" | grep -c OK; head -1 SHA256SUMS", "13 # ours")

	f.want("rm [2-5].*", "")
	f.build("0", "two", sums)
	if written := f.build("1", "two", BuildOptions{}); written != "bundle spdx" {
		t.Errorf("a build without checksums reports %q", written)
	}
	f.want(checkSums, "0.bundle.tar.zst: OK 0.spdx.json: OK my notes: OK")
}

func TestOnlyABuildsOwnChecksumsMustRepeat(t *testing.T) {
	result := func(content string, others ...string) *Result {
		f := newOutputFolder(t)
		for _, name := range others {
			f.build(name, content, allRecords)
		}
		return &Result{Manifest: &manifests.Manifest{}, Files: fakeregistry.Must(f.try("a", content, allRecords))}
	}
	first := result("one", "b")
	if err := compareBuilds(t.Context(), first, result("one")); err != nil {
		t.Error(err)
	}
	e, ok := errors.AsType[*NotReproducibleError](compareBuilds(t.Context(), first, result("two")))
	if !ok || len(e.Outputs) != 5 || filepath.Base(e.Outputs[4]) != "SHA256SUMS" {
		t.Errorf("want all five files to differ, got %v", e)
	}
}
