package oci

import (
	"fmt"
	"strings"
	"testing"

	"github.com/opencontainers/go-digest"

	fakeregistry "github.com/nodebake/nodebake/internal/fake/registry"
	"github.com/nodebake/nodebake/internal/fetch"
)

func TestTooManyLayers(t *testing.T) {
	file := tempFile(t, fakeregistry.Tar(fakeregistry.File("config", `{"os": "linux", "architecture": "amd64"}`), fakeregistry.File("l", ""),
		fakeregistry.File(savedManifest, `[{"Config": "config", "Layers": [`+strings.Repeat(`"l", `, maxLayers)+`"l"]}]`)))
	wantError(t, localError(t, newClient(t, fetch.Options{}), "app:1", file), "501 layers, and the limit is 500")
}

// FuzzLocal changes an image's documents, and packs them with right digests, as a layout or as "docker save" did.
// A layer that can then be read is what the config says.
func FuzzLocal(f *testing.F) {
	layer := string(fakeregistry.Tar(fakeregistry.File("a", "content")))
	descriptor := func(kind, content string) string {
		return fmt.Sprintf(`{"mediaType": "application/vnd.oci.image.%s", "digest": %q, "size": %d}`, kind, digest.FromString(content), len(content))
	}
	blob := func(content string) fakeregistry.Member {
		return fakeregistry.File(blobPath(digest.FromString(content)), content)
	}
	config := fmt.Sprintf(`{"os": "linux", "architecture": "amd64", "rootfs": {"type": "layers", "diff_ids": [%q]}}`, digest.FromString(layer))
	f.Add(config, `"schemaVersion": 2, "layers": [`+descriptor("layer.v1.tar", layer)+"]", "")
	f.Add(config, "", `[{"Config": "config", "RepoTags": ["app:1"], "Layers": ["layer"]}]`)
	f.Fuzz(func(t *testing.T, config, fields, saved string) {
		manifest := `{"config": ` + descriptor("config.v1+json", config) + ", " + fields + "}"
		members := []fakeregistry.Member{fakeregistry.File("config", config), fakeregistry.File("layer", layer), fakeregistry.File(savedManifest, saved)}
		if saved == "" {
			members = []fakeregistry.Member{
				blob(config), blob(layer), blob(manifest), fakeregistry.File("oci-layout", `{"imageLayoutVersion": "1.0.0"}`),
				fakeregistry.File("index.json", `{"schemaVersion": 2, "manifests": [`+descriptor("manifest.v1+json", manifest)+"]}"),
			}
		}
		img, err := newClient(t, fetch.Options{Offline: true}).OpenLocal(t.Context(), "app:1", tempFile(t, fakeregistry.Tar(members...)), "amd64")
		if err != nil {
			t.Log(err)
			return
		}
		sums, err := readLayers(t, img)
		for i, l := range img.Layers {
			if err == nil && sums[i] != l.DiffID.String() {
				t.Errorf("layer %d is %s, not %s", i, sums[i], l.DiffID)
			}
		}
	})
}
