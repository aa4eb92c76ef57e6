package oci

import (
	"bytes"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
	"time"

	"github.com/google/go-containerregistry/pkg/name"
	ggcr "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/layout"
	"github.com/google/go-containerregistry/pkg/v1/tarball"

	fakeregistry "github.com/nodebake/nodebake/internal/fake/registry"
	"github.com/nodebake/nodebake/internal/fetch"
)

func openLocal(t *testing.T, c *Client, ref, path string) *Image {
	t.Helper()
	img, err := c.OpenLocal(t.Context(), ref, path, "amd64")
	if err != nil {
		t.Fatal(err)
	}
	return img
}

func localError(t *testing.T, c *Client, ref, path string) error {
	_, err := c.OpenLocal(t.Context(), ref, path, "amd64")
	return err
}

// archive packs a directory with tar(1), compressed as the suffix says.
func archive(t *testing.T, dir, suffix string) string {
	file := filepath.Join(t.TempDir(), "image"+suffix)
	if out, err := exec.CommandContext(t.Context(), "tar", "-caf", file, "-C", dir, ".").CombinedOutput(); err != nil {
		t.Fatalf("tar: %v: %s", err, out)
	}
	return file
}

func tempFile(t *testing.T, data []byte) string {
	file := filepath.Join(t.TempDir(), "image.tar")
	fakeregistry.Check(os.WriteFile(file, data, 0o644))
	return file
}

func TestLayout(t *testing.T) {
	dir, one, two := t.TempDir(), sample("linux/amd64", "1"), sample("linux/amd64", "2")
	index := fakeregistry.Index(sample("linux/arm64", "1"), one)
	fakeregistry.AddToLayout(dir, "docker.io/library/one:1", index)
	fakeregistry.AddToLayout(dir, "v2", two)
	c := newClient(t, fetch.Options{Offline: true})
	for _, path := range []string{dir, archive(t, dir, ".tar"), archive(t, dir, ".tar.gz"), archive(t, dir, ".tar.zst")} {
		for _, ref := range []string{"one:1", "example.test/renamed@" + fakeregistry.Digest(index)} {
			img := openLocal(t, c, ref, path)
			wantImage(t, img, one)
			if img.Digest != fakeregistry.Digest(index) {
				t.Errorf("%s has the digest %s", ref, img.Digest)
			}
		}
		wantImage(t, openLocal(t, c, "example.test/two:v2", path), two)
		wantError(t, localError(t, c, "three:3", path), path, "docker.io/library/three:3", "it has docker.io/library/one:1, v2")
		wantError(t, localError(t, c, "one@"+fakeregistry.Digest(fakeregistry.Gzip()), path), "no image with that digest")
	}
}

func TestLayoutThatIsItselfTheIndex(t *testing.T) {
	dir, want := t.TempDir(), sample("linux/amd64", "x")
	fakeregistry.Must(layout.Write(dir, fakeregistry.Index(sample("linux/arm64", "y"), want)))
	c := newClient(t, fetch.Options{})
	wantImage(t, openLocal(t, c, "app:1", dir), want)
	_, err := c.OpenLocal(t.Context(), "app:1", dir, "riscv64")
	wantError(t, err, "no linux/riscv64 variant (it has linux/arm64, linux/amd64)")
}

func TestLayoutWithALayerRemoved(t *testing.T) {
	dir, img := t.TempDir(), sample("linux/amd64", "x")
	fakeregistry.AddToLayout(dir, "1", fakeregistry.Index(img))
	c := newClient(t, fetch.Options{})
	wantImage(t, openLocal(t, c, "example.test/app:1", dir), img)
	gone := fakeregistry.Digest(fakeregistry.Must(img.Layers())[1])
	fakeregistry.Check(os.Remove(blobFile(dir, gone)))
	wantError(t, localError(t, c, "example.test/app:1", dir), "example.test/app:1", gone, "does not exist")
}

// Docker 25 and later write a layout, in which only containerd's annotation has the whole name.
func TestDockerSaveAsLayout(t *testing.T) {
	dir, images := t.TempDir(), map[string]ggcr.Image{"one": sample("linux/amd64", "1"), "two": sample("linux/amd64", "2")}
	l := fakeregistry.Must(layout.Write(dir, fakeregistry.Index()))
	for repo, img := range images {
		fakeregistry.Check(l.AppendImage(img, layout.WithAnnotations(map[string]string{
			"io.containerd.image.name": "docker.io/library/" + repo + ":latest", "org.opencontainers.image.ref.name": "latest",
		})))
	}
	file := archive(t, dir, ".tar")
	for repo, img := range images {
		wantImage(t, openLocal(t, newClient(t, fetch.Options{}), repo, file), img)
	}
}

func TestDockerSaveWithSeveralImages(t *testing.T) {
	one, two := sample("linux/amd64", "1"), sample("linux/amd64", "2")
	var saved bytes.Buffer
	fakeregistry.Check(tarball.MultiWrite(map[name.Tag]ggcr.Image{fakeregistry.Must(name.NewTag("one:1")): one, fakeregistry.Must(name.NewTag("example.test/two:2")): two}, &saved))
	c, file := newClient(t, fetch.Options{}), tempFile(t, saved.Bytes())
	img := openLocal(t, c, "docker.io/library/one:1", file)
	wantImage(t, img, one)
	for i, l := range fakeregistry.Must(one.Layers()) {
		if got := img.Layers[i].MediaType; got != string(fakeregistry.Must(l.MediaType())) {
			t.Errorf("layer %d has the type %s", i, got)
		}
	}
	wantImage(t, openLocal(t, c, "example.test/two:2", file), two)
	wantError(t, localError(t, c, "three:3", file), "one:1", "example.test/two:2")
}

// classic is what Docker wrote before release 25, for an image that has one layer twice.
func classic(content, link string) (saved []byte, img ggcr.Image) {
	img = fakeregistry.Image("linux/amd64", fakeregistry.Plain(fakeregistry.File("a", content)), fakeregistry.Plain(fakeregistry.File("a", content)))
	return fakeregistry.Tar(
		fakeregistry.File("1/layer.tar", string(fakeregistry.Tar(fakeregistry.File("a", content)))),
		fakeregistry.Symlink("2/layer.tar", link),
		fakeregistry.File("config.json", string(fakeregistry.Must(img.RawConfigFile()))),
		fakeregistry.File("manifest.json", `[{"Config": "config.json", "RepoTags": null, "Layers": ["1/layer.tar", "2/layer.tar"]}]`),
	), img
}

func TestClassicDockerSave(t *testing.T) {
	saved, want := classic("x", "../1/layer.tar")
	wantImage(t, openLocal(t, newClient(t, fetch.Options{}), "example.test/tool:3", tempFile(t, saved)), want)
}

func TestArchiveCannotReachTheHost(t *testing.T) {
	c, outside := newClient(t, fetch.Options{}), tempFile(t, fakeregistry.Tar(fakeregistry.File("a", "x")))
	for _, link := range []string{outside, "../../../../../../../../../.." + outside} {
		saved, _ := classic("x", link)
		wantError(t, localError(t, c, "app", tempFile(t, saved)), "2/layer.tar", "not a file in the archive")
	}
	wantError(t, localError(t, c, "app", tempFile(t, fakeregistry.Tar(fakeregistry.File("../index.json", "{}")))), "points outside")
	index := fmt.Sprintf(`{"manifests": [{"digest": "sha256:../../../../../..%s"}]}`, outside)
	wantError(t, localError(t, c, "app", tempFile(t, fakeregistry.Tar(fakeregistry.File("index.json", index)))), "not a SHA-256 digest")
}

func TestNotAnImage(t *testing.T) {
	c := newClient(t, fetch.Options{})
	saved, _ := classic("x", "../1/layer.tar")
	for path, want := range map[string]string{
		t.TempDir():                        "neither an OCI layout",
		filepath.Join(t.TempDir(), "none"): "no such file",
		tempFile(t, fakeregistry.Tar(fakeregistry.File("bin/sh", ""))):           "neither an OCI layout",
		tempFile(t, fakeregistry.Tar(fakeregistry.File("index.json", "{}"))):     "holds no image",
		tempFile(t, fakeregistry.Tar(fakeregistry.File("index.json", "<html>"))): "index.json is corrupt",
		tempFile(t, []byte("text")):                                              "tar archive",
		tempFile(t, saved[:1000]):                                                "unexpected EOF",
	} {
		wantError(t, localError(t, c, "app:1", path), path, want)
	}
}

func TestChangedArchiveIsNoticed(t *testing.T) {
	t.Parallel()
	c, file, past := newClient(t, fetch.Options{}), tempFile(t, nil), time.Unix(1_600_000_000, 0)
	// Each version has the same size, inode and modification time.
	for i, age := range []time.Duration{0, 0, settled, settled} {
		saved, want := classic(fmt.Sprint(i), "../1/layer.tar")
		fakeregistry.Check(os.WriteFile(file, saved, 0o644))
		fakeregistry.Check(os.Chtimes(file, past, past))
		time.Sleep(age)
		wantImage(t, openLocal(t, c, "app", file), want)
		wantImage(t, openLocal(t, c, "app", file), want)
	}
}

func TestTheOnlyImageMustHaveTheNameAndTag(t *testing.T) {
	img, c := sample("linux/amd64", "1"), newClient(t, fetch.Options{})
	var saved bytes.Buffer
	fakeregistry.Check(tarball.Write(fakeregistry.Must(name.NewTag("localhost/app:1")), img, &saved))
	named, tagged := t.TempDir(), t.TempDir()
	fakeregistry.AddToLayout(named, "docker.io/library/app:1", fakeregistry.Index(img))
	fakeregistry.AddToLayout(tagged, "1", fakeregistry.Index(img))
	for path, wrong := range map[string][]string{
		named: {"app:2", "app", "db:1"}, tempFile(t, saved.Bytes()): {"app:2", "app", "db:1"}, tagged: {"app:2", "app"},
	} {
		// Only the registry and the path in it are the recipe's to choose.
		found := openLocal(t, c, "example.test/team/app:1", path)
		wantImage(t, found, img)
		for _, ref := range wrong {
			wantError(t, localError(t, c, ref, path), "none of its images is named", "1)", "@"+fmt.Sprint(found.Digest))
		}
		wantImage(t, openLocal(t, c, fmt.Sprint("app:2@", found.Digest), path), img)
	}
}
