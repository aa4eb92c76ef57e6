package manifests

import (
	"io/fs"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
)

var (
	yamlBlock = regexp.MustCompile("(?s)```yaml\n(.*?)```")
	// foreignYAML matches the files of other programs that the pages show.
	foreignYAML = regexp.MustCompile(
		`(?m)^(#cloud-config|on:|jobs:|steps:|- |title:|includedPermissions:|apiVersion: [^n]|version: [12]|` +
			`apiVersion: node\.eks\.aws/|clusterName:|LaunchTemplateName:|ignore:)`)
)

// docFiles returns the files under docs that have names ending in suffix.
func docFiles(t *testing.T, suffix string) (paths []string) {
	t.Helper()
	err := filepath.WalkDir("../docs", func(path string, _ fs.DirEntry, err error) error {
		if strings.HasSuffix(path, suffix) {
			paths = append(paths, path)
		}
		return err
	})
	if err != nil || len(paths) == 0 {
		t.Fatalf("found no *%s: %v", suffix, err)
	}
	return paths
}

// yamlExamples returns the recipes and node configs on a page.
func yamlExamples(t *testing.T, page string) (examples []string) {
	t.Helper()
	for _, block := range yamlBlock.FindAllStringSubmatch(readFile(t, page), -1) {
		if !foreignYAML.MatchString(block[1]) {
			examples = append(examples, block[1])
		}
	}
	return examples
}

func TestDocumentedExamplesFitASchema(t *testing.T) {
	for _, path := range docFiles(t, "/nodebake.yaml") {
		mustFitSchema(t, "recipe", readFile(t, path))
	}
	checked := 0
	for _, page := range append(docFiles(t, ".md"), "../README.md") {
		for _, example := range yamlExamples(t, page) {
			checked++
			asRecipe, asNode := checkSchema(t, "recipe", example), checkSchema(t, "node-config", example)
			if asRecipe != nil && asNode != nil {
				t.Errorf("%s:\n%s\nas a recipe: %v\nas a node config: %v", page, example, asRecipe, asNode)
			}
		}
	}
	if checked < 20 {
		t.Errorf("found only %d examples", checked)
	}
}

// These pages' examples are complete enough for the loader, which validates more than a schema does.
func TestDocumentedExamplesLoad(t *testing.T) {
	loadRecipe := func(text string) error {
		_, err := ParseRecipe("example", []byte(recipeWith(text)))
		return err
	}
	loadNodeConfig := func(text string) error {
		_, err := ParseNodeConfig("example", []byte("role: standalone\n"+text))
		return err
	}
	for page, load := range map[string]func(string) error{
		"recipe": loadRecipe, "files": loadRecipe, "scripts": loadRecipe, "packages": loadRecipe,
		"network": loadNodeConfig, "storage": loadNodeConfig, "host": loadNodeConfig,
	} {
		examples := yamlExamples(t, "../docs/reference/"+page+".md")
		if len(examples) == 0 {
			t.Errorf("%s.md has no examples", page)
		}
		for _, example := range examples {
			if err := load(example); err != nil {
				t.Errorf("%s.md:\n%s\n%v", page, example, err)
			}
		}
	}
}

func TestGPUExample(t *testing.T) {
	files := map[string]string{}
	for name, path := range map[string]string{
		"nodebake.yaml": "../docs/examples/gpu/nodebake.yaml",
		"cluster.yaml":  "../docs/examples/gpu/cluster.yaml",
		"nvidia.asc":    fixtures + "vendor.asc", // any key will do for NVIDIA's, which the user downloads
	} {
		files[name] = readFile(t, path)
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
