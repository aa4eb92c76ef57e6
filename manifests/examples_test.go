package manifests

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestGPUExample(t *testing.T) {
	files := map[string]string{}
	// Any key will do for NVIDIA's, which the user downloads.
	keys, _ := filepath.Glob("../internal/build/apt/keys/*.asc")
	for name, path := range map[string]string{
		"nodebake.yaml": "../docs/examples/gpu/nodebake.yaml", "cluster.yaml": "../docs/examples/gpu/cluster.yaml", "nvidia.asc": keys[0],
	} {
		data, err := os.ReadFile(path)
		if err != nil {
			t.Fatal(err)
		}
		files[name] = string(data)
	}
	r, err := LoadRecipe(filepath.Join(writeFiles(t, files), "nodebake.yaml"))
	if err != nil {
		t.Fatal(err)
	}
	gpu := r.Features["gpu"]
	_, runtime, _ := strings.Cut(gpu.Containerd, ".runtimes.")
	runtime, _, _ = strings.Cut(runtime, "]")
	for _, want := range []string{"handler: " + runtime + "\n", "image: " + gpu.Images[0].Ref + "\n"} {
		if !strings.Contains(files["cluster.yaml"], want) {
			t.Errorf("cluster.yaml lacks %q", want)
		}
	}
}
