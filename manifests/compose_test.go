package manifests

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/nodebake/nodebake/internal/yamldoc"
)

// loadProject loads top.yaml from inside its directory.
func loadProject(t *testing.T, files map[string]string, overrides ...string) (*Recipe, error) {
	t.Helper()
	t.Chdir(writeFiles(t, files))
	return Loader{Overrides: overrides, OverrideLabel: "--set"}.LoadRecipe("top.yaml")
}

const sharedBase = `name: base
base:
  kernel: linux-image-amd64
  packages: [jq, curl=8.0-1]
  kernelArgs: [quiet]
kubernetes: {version: 1.34.3, extraVersions: [v1.33.4]}
mounter: true
images: [nginx, "a.example/app:1"]
files:
  - &motd {path: /etc/motd, content: base, mode: 0600}
  - {<<: *motd, path: /etc/issue}
run: [{script: one}]
features:
  gpu: {modules: [nvidia]}
  rdma: {modules: [mlx5_ib]}
`

type mergeCase struct {
	text string
	get  func(*Recipe) any
	want string
}

func packagesOf(r *Recipe) any { return r.Base.Packages }
func filesOf(r *Recipe) any    { return r.Files }
func imagesOf(r *Recipe) any   { return r.Images }
func featuresOf(r *Recipe) any { return r.Features }
func argsOf(r *Recipe) any     { return r.Base.KernelArgs }

func (c mergeCase) check(t *testing.T, r *Recipe, err error) {
	t.Helper()
	if err != nil {
		t.Errorf("%s\nis rejected: %v", c.text, err)
	} else if got := asJSON(t, c.get(r)); got != c.want {
		t.Errorf("%s\n got %s\nwant %s", c.text, got, c.want)
	}
}

func TestExtendsMerges(t *testing.T) {
	const issue = `{"path":"/etc/issue","content":"base","mode":"0600"}`
	for _, c := range []mergeCase{
		{"name: 1.30\nmounter: false", func(r *Recipe) any { return []any{r.Name, r.Mounter, r.Kubernetes.Version} }, `["1.30",false,"1.34.3"]`},
		{"base: {packages: [git, curl, jq=1.7-1]}", packagesOf, `["jq=1.7-1","curl","git"]`},
		{"base:\n  packages:\n  # - git", packagesOf, `["jq","curl=8.0-1"]`},
		{"base: {packages: []}", packagesOf, `["jq","curl=8.0-1"]`},
		{"base: {packages: null}", packagesOf, `null`},
		{"base: {kernel: ~}", func(r *Recipe) any { return r.Base.Kernel }, `"linux-image-cloud-amd64"`},
		{"drop: base.packages\nbase: {packages: [git]}", packagesOf, `["git"]`},
		{"drop:\n- base.packages[curl]", packagesOf, `["jq"]`},
		{"kubernetes: {extraVersions: [1.33.4, 1.32.1]}", func(r *Recipe) any { return r.Kubernetes.ExtraVersions }, `["1.33.4","1.32.1"]`},
		{`images: [{ref: "docker.io/library/nginx:latest", pinned: false}]`, imagesOf, `[{"ref":"docker.io/library/nginx:latest","pinned":false},{"ref":"a.example/app:1"}]`},
		{"drop:\n- images[nginx:latest]", imagesOf, `[{"ref":"a.example/app:1"}]`},
		{"files: [{path: /etc/motd, content: top}]", filesOf, `[{"path":"/etc/motd","content":"top"},` + issue + `]`},
		{"drop:\n- files[/etc/motd]", filesOf, `[` + issue + `]`},
		{"drop:\n- files[0].mode", filesOf, `[{"path":"/etc/motd","content":"base"},` + issue + `]`},
		{"run: [{script: one}, {script: two}]", func(r *Recipe) any { return r.Run }, `[{"script":"one"},{"script":"one"},{"script":"two"}]`},
		{"features: {gpu: {modules: [nvidia_uvm]}, rdma: null}", featuresOf, `{"gpu":{"modules":["nvidia","nvidia_uvm"]}}`},
		{"drop:\n- files[0]\n- files[1].mode", filesOf, `[{"path":"/etc/issue","content":"base"}]`},
		{"drop:\n- images[0]\n- images[1]", imagesOf, `null`},
		{"drop: features.gpu", featuresOf, `{"rdma":{"modules":["mlx5_ib"]}}`},
	} {
		r, err := loadProject(t, map[string]string{"base.yaml": sharedBase, "top.yaml": "extends: base.yaml\n" + c.text})
		c.check(t, r, err)
	}
}

func TestExtendsSeveralWithOneInCommon(t *testing.T) {
	r, err := loadProject(t, map[string]string{
		"top.yaml":    "extends: [a.yaml, sub/b.yaml]\nrun: [{script: top}]",
		"a.yaml":      "extends: common.yaml\nname: a\nrun: [{script: a}]",
		"sub/b.yaml":  "extends: ../common.yaml\nname: b\nrun: [{script: b}]",
		"common.yaml": "extends: stock:minimal\nrun: [{script: common}]",
	})
	mergeCase{"a diamond", func(r *Recipe) any { return []any{r.Name, r.Run} },
		`["b",[{"script":"common"},{"script":"a"},{"script":"b"},{"script":"top"}]]`}.check(t, r, err)

	r, err = ParseRecipe("f", []byte("extends: stock:worker\nname: mine"))
	mergeCase{"no file", func(r *Recipe) any { return []any{r.Name, r.Mounter} }, `["mine",true]`}.check(t, r, err)
	_, err = ParseRecipe("f", []byte("extends: top.yaml"))
	wantProblem(t, "no file", err, "extends: read from a file")
}

func TestABaseDropsNothingFromAnother(t *testing.T) {
	load := func(pool string) (*Recipe, error) {
		return loadProject(t, map[string]string{
			"top.yaml":    "extends: [audit.yaml, pool.yaml]",
			"audit.yaml":  "extends: common.yaml\nbase: {packages: [auditd]}\nrun: [{script: audit}]",
			"middle.yaml": "extends: common.yaml\nrun: [{script: middle}]",
			"common.yaml": sharedBase, "pool.yaml": pool,
		})
	}
	for _, path := range []string{"base", "base.packages", "base.packages[auditd]", "run[1]", "run[2].script"} {
		_, err := load("extends: middle.yaml\ndrop: " + path)
		wantProblem(t, path, err, "drop: audit.yaml")
	}
	_, err := load("drop: images")
	wantProblem(t, "no extends", err, "drop: needs extends")
	r, err := load("extends: middle.yaml\ndrop:\n- base.packages[jq]\n- images[0]")
	mergeCase{"its own bases'", packagesOf, `["curl=8.0-1","auditd"]`}.check(t, r, err)
}

func TestPathsStartFromTheFileThatWroteThem(t *testing.T) {
	dir := writeFiles(t, map[string]string{
		"our base/base.yaml": recipeWith(`base: {packages: [a.deb], repositories: [{url: "https://h", suite: /, key: key.asc}]}
images: [{ref: a, from: tool.tar}]
files: [{path: /, from: root}, {path: /a, from: a.deb}]
features: {gpu: {files: [{path: /b, from: ../b}]}}`),
		"pool/top.yaml":  "extends: ../our base/base.yaml\nbase: {packages: [a.deb]}\nfiles: [{path: /, from: root}]",
		"our base/a.deb": "", "our base/key.asc": "", "our base/tool.tar": "", "our base/root/x": "", "b": "",
		"pool/a.deb": "", "pool/root/y": "", "elsewhere/c": "",
	})
	// Seen through this link, the recipe's ".." is not the link's directory.
	t.Chdir(filepath.Join(dir, "elsewhere"))
	if err := os.Symlink("../pool", "link"); err != nil {
		t.Fatal(err)
	}
	r, err := LoadRecipe("link/top.yaml", "files[/a].from=c")
	mergeCase{"paths", func(r *Recipe) any {
		return []any{r.Base.Packages, r.Base.Repositories[0].Key, r.Images[0].From, r.Files[0].From, r.Files[1].From, r.Files[2].From, r.Features["gpu"].Files[0].From}
	}, `[["../our base/a.deb","a.deb"],"../our base/key.asc","../our base/tool.tar","../our base/root","../elsewhere/c","root","../b"]`}.check(t, r, err)
}

func TestExtendsProblemsNameTheirFile(t *testing.T) {
	deep, wide := map[string]string{"top.yaml": "extends: 0"}, map[string]string{"top.yaml": "extends:"}
	for i := range 40 {
		deep[fmt.Sprint(i)] = fmt.Sprint("extends: ", i+1)
		if i <= maxExtendsFiles {
			wide[fmt.Sprint(i)] = "name: n"
			wide["top.yaml"] += fmt.Sprint("\n- ", i)
		}
	}
	many := "run: [&a {script: " + strings.Repeat("a", 20<<10) + "}" + strings.Repeat(",*a", 500) + "]"
	over := func(base, top string) map[string]string {
		return map[string]string{"b/base.yaml": base, "top.yaml": "extends: b/base.yaml\n" + top}
	}
	top := func(text string) map[string]string { return map[string]string{"top.yaml": text} }

	_, err := loadProject(t,
		over(recipeWith("monter: true\nfiles: [{path: /a, from: gone}]"), "name: a b\nfiles: [{path: b, content: b}]"))
	dir, _ := realDir(".")
	wantProblemsAt(t, err,
		"b/base.yaml:4:1: monter: mounter",
		"b/base.yaml:5:26: files[0].from: "+dir+"/b/gone does not exist; a relative path starts from the directory of b/base.yaml",
		"top.yaml:2:7: name",
		"top.yaml:3:16: files[1].path",
	)

	for _, c := range []struct {
		want  string
		files map[string]string
	}{
		{"b/base.yaml:4:1: name: line 1", over(recipeWith("")+"name: m", "name: top")},
		{"b/base.yaml:2:1: : tab", over("base:\n\tarch: amd64", "")},
		{"b/base.yaml:1:7: kind", over("kind: Node", "kind: Image")},
		{"b/base.yaml:1:13: apiVersion", over("apiVersion: nodebake/v2", "apiVersion: nodebake/v1")},
		{"top.yaml:1:1: name: required", over("base: {}\nkubernetes: {version: 1.34.3}", "")},
		{"top.yaml:2:1: name: no value", over(sharedBase, "name:")},
		{"top.yaml:2:23: base.packages[2]: base.packages[0]", over(sharedBase, "base: {packages: [jq, jq]}")},
		{"top.yaml:2:7: drop: nothing", over(sharedBase, "drop: base.mirror")},
		{`top.yaml:2:8: drop[0]: "packages"`, over(sharedBase, "drop: [base.pakages]")},
		{`top.yaml:2:7: drop: "curl"`, over(sharedBase, "drop: base.packages[crul]")},
		{"b/base.yaml:1:10: extends: top.yaml extends b/base.yaml extends top.yaml", over("extends: ../top.yaml", "")},
		{"top.yaml: : 16 MiB", over(many, many)},
		{"7:1:10: extends: 8 deep", deep},
		{"top.yaml:34:3: extends[32]: 32 others", wide},
		{"top.yaml:1:10: extends: stock:worker", top("extends: worker")},
		{"top.yaml:1:10: extends: not a file", top("extends: .")},
		{"top.yaml:1:10: extends: URL", top("extends: https://h/a.yaml")},
		{"top.yaml:1:1: extends: list", top("extends: {a: b}")},
		{"top.yaml:4:7: drop: needs extends", top(recipeWith("drop: run"))},
		{`top.yaml:4:1: extend: "extends"`, top(recipeWith("extend: a"))},
	} {
		_, err := loadProject(t, c.files)
		wantProblemsAt(t, err, c.want)
	}
}

func TestErrorfNamesTheOrigin(t *testing.T) {
	r, err := loadProject(t, map[string]string{"base.yaml": sharedBase, "top.yaml": "extends: base.yaml\nimages: [b]"}, "images+=c")
	if err != nil {
		t.Fatal(err)
	}
	for field, want := range map[string]string{
		"images[0]": "base.yaml:8:10: images[0]: x", "images[2]": "top.yaml:2:10: images[2]: x",
		"images[3]": "--set images: images[3]: x", "cni.version": "top.yaml: cni.version: x",
	} {
		if got := r.Errorf(field, "x").Error(); got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}

func TestOverrides(t *testing.T) {
	t.Chdir(writeFiles(t, map[string]string{"top.yaml": sharedBase}))
	for _, c := range []mergeCase{
		{"name=1.30|mounter=no|disk.size=8G|kubernetes.version=v1.30.0", func(r *Recipe) any {
			return []any{r.Name, r.Mounter, r.Disk.Size, r.Kubernetes.Version}
		}, `["1.30",false,"8G","1.30.0"]`},
		{"name=a|name=b", func(r *Recipe) any { return r.Name }, `"b"`},
		{"base.packages=git", packagesOf, `["git"]`},
		{"base.packages=[git, vim]", packagesOf, `["git","vim"]`},
		{"base.packages=[]", packagesOf, `null`},
		{"base.packages+=git|base.packages+=[jq=1.7-1]", packagesOf, `["jq=1.7-1","curl=8.0-1","git"]`},
		{"base.packages[1]=git|base.packages[jq]=null", packagesOf, `["git"]`},
		{"base.kernelArgs+=console=ttyS0,115200", argsOf, `["quiet","console=ttyS0,115200"]`},
		{"base.kernelArgs+=a=b|base.kernelArgs[a=b]=null|base.mirror=null", argsOf, `["quiet"]`},
		{"images[nginx].pinned=false|images[1]=b", imagesOf, `[{"ref":"nginx","pinned":false},{"ref":"b"}]`},
		{"files[/etc/motd].content=[a]: \"b\" # ~\n|files[1].mode=0644|files[1].content=~", filesOf,
			`[{"path":"/etc/motd","content":"[a]: \"b\" # ~\n","mode":"0600"},{"path":"/etc/issue","content":"~","mode":"0644"}]`},
		{"files={path: /a, content: b}|files[0].rewriteRegistry[a.example]=b.example", filesOf,
			`[{"path":"/a","content":"b","rewriteRegistry":{"a.example":"b.example"}}]`},
		{"features.gpu=null|features.rdma+={units: [a.service]}|features.new.modules+=m", featuresOf,
			`{"new":{"modules":["m"]},"rdma":{"modules":["mlx5_ib"],"units":["a.service"]}}`},
	} {
		r, err := LoadRecipe("top.yaml", strings.Split(c.text, "|")...)
		c.check(t, r, err)
	}
}

func TestInvalidOverrides(t *testing.T) {
	t.Chdir(writeFiles(t, map[string]string{"top.yaml": sharedBase}))
	// The field is empty where the override could not be applied at all.
	for override, want := range map[string]string{
		"kubernetes.version=1.30":   "override kubernetes.version: kubernetes.version: full version",
		"kubernetes.version=":       "override kubernetes.version: : no value",
		"kubernetes.verison=1.30.0": `override kubernetes.verison: : "version"`,
		"extends=a.yaml":            "override extends: : unknown key",
		"kubernetes=1.30.0":         "override kubernetes: kubernetes: mapping",
		"mounter=maybe":             "override mounter: mounter",
		"features.gup=null":         "override features.gup: : nothing of this name",
		"name":                      "override: : PATH=VALUE",
		"a..b=c":                    "override: : PATH=VALUE",
		"name+=x":                   "override name: : +=",
		"name.first=x":              "override name.first: : single value",
		"name=a\r":                  "override name: : U+000D",
		"name=caf\xe9":              "override name: : UTF-8",
		"images.0=x":                "override images.0: : is a list",
		"images[2]=x":               "override images[2]: : [1]",
		"images+=Bad":               "override images: images[2]",
		"images=[a":                 "override images: : YAML",
		"images=[a]\nname: b":       "override images: : more text",
		"units.mask[0]=a.service":   "override units.mask[0]: : no items",
		"files[/etc/mtod]=null":     `override files[/etc/mtod]: : "/etc/motd"`,
		"base.kernelArgs=[a=b,c]":   "override base.kernelArgs: base.kernelArgs[0]: comma",
	} {
		_, err := LoadRecipe("top.yaml", override)
		wantProblemsAt(t, err, want)
	}
}

func TestOverrideLabel(t *testing.T) {
	t.Chdir(writeFiles(t, map[string]string{"top.yaml": sharedBase, "node.yaml": "role: standalone"}))
	loader := Loader{Overrides: []string{"mounter=maybe"}, OverrideLabel: "-x"}
	// The path is not repeated as the field.
	if _, err := loader.LoadRecipe("top.yaml"); err == nil || !strings.HasPrefix(err.Error(), "-x mounter: want") {
		t.Errorf("got %v", err)
	}
	_, err := loader.ValidateFile("node.yaml")
	wantProblemsAt(t, err, "node.yaml: : -x")
}

func FuzzLayers(f *testing.F) {
	f.Add("drop: files[0].mode\nimages: [nginx]", "images[nginx].pinned=no", "features+={a: {files: [{path: /a}]}}")
	f.Add("base: {packages: null}\nfiles: [~, {from: ., extract: on}]", "files[1]=null", "run=[&a {script: a}, *a]")
	f.Fuzz(func(t *testing.T, text, first, second string) {
		doc, err := parseDocument("f", []byte("extends: stock:hardened\n"+text))
		if err != nil {
			return
		}
		r, err := Loader{Overrides: []string{first, second}}.decodeRecipe(origin{name: "f"}, doc)
		if problemsOf(t, err) != nil {
			return
		}
		// What "validate --print" shows is the same recipe.
		printed, _ := yamldoc.JSON(r)
		if again, err := ParseRecipe("f", printed); err != nil || asJSON(t, again) != asJSON(t, r) {
			t.Errorf("%s\nis read as %s: %v", printed, asJSON(t, again), err)
		}
	})
}
