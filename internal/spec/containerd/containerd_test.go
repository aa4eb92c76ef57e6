package containerd

import (
	"context"
	"errors"
	"io/fs"
	"maps"
	"os"
	"path"
	"reflect"
	"slices"
	"strings"
	"testing"
)

const (
	v2 = `plugins."io.containerd.grpc.v1.cri".`
	v3 = `plugins."io.containerd.cri.v1.runtime".`
	// v3Images starts a key of version 3's other half of CRI.
	v3Images = `plugins."io.containerd.cri.v1.images".`
)

// memory is a node's files.
type memory map[string]string

func (m memory) ReadFile(name string) ([]byte, error) {
	text, ok := m[name]
	if !ok {
		return nil, fs.ErrNotExist
	}
	return []byte(text), nil
}

func (m memory) Names(dir string) (names []string) {
	for name := range m {
		if rest, ok := strings.CutPrefix(name, dir+"/"); ok {
			first, _, _ := strings.Cut(rest, "/")
			names = append(names, first)
		}
	}
	return slices.Compact(slices.Sorted(slices.Values(names)))
}

func (m memory) WriteFile(name string, data []byte, _ fs.FileMode) error {
	m[name] = string(data)
	return nil
}

// Symlink copies, which is all that a reader can tell.
func (m memory) Symlink(target, name string) error {
	m[name] = m[path.Join(path.Dir(name), target)]
	return nil
}

func (m memory) RemoveAll(name string) error {
	maps.DeleteFunc(m, func(p, _ string) bool { return p == name || strings.HasPrefix(p, name+"/") })
	return nil
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// newNode has the baked settings, and files whose paths start at /etc/containerd.
func newNode(t *testing.T, files map[string]string) memory {
	t.Helper()
	baked, err := os.ReadFile("../../../layers/containerd.toml")
	must(t, err)
	m := memory{DefaultsPath: string(baked), ConfigPath: string(baked)}
	for name, text := range files {
		m[path.Join(path.Dir(ConfigPath), name)] = text
	}
	return m
}

func acceptAll(context.Context, ...string) (string, error) { return "", nil }

// apply returns the merged settings.
func (m memory) apply(t *testing.T) table {
	t.Helper()
	_, err := Apply(t.Context(), m, acceptAll)
	must(t, err)
	merged, err := parseTOML([]byte(m[MergedPath]))
	must(t, err)
	return merged
}

func TestMerge(t *testing.T) {
	const baked = v2 + "sandbox_image = '@SANDBOX_IMAGE@'\n" + v2 + "containerd.runtimes.runc.options.SystemdCgroup = true\n"
	const extra = "containerd.runtimes.extra.runtime_type = 'io.containerd.runc.v2'\n"
	for name, test := range map[string]struct {
		files map[string]string
		// want is settings that the result must have, besides the baked ones, and gone is text that it must not.
		want, gone string
	}{
		"version 2":           {files: map[string]string{"conf.d/a.toml": "version = 2\n" + v2 + extra}, want: v2 + extra},
		"version 3":           {files: map[string]string{"conf.d/a.toml": "version = 3\n" + v3 + extra}, want: v2 + extra, gone: "cri.v1.runtime"},
		"no version":          {files: map[string]string{"conf.d/a.toml": v3 + extra}, want: v2 + extra},
		"version 1":           {files: map[string]string{"conf.d/a.toml": "plugins.cri." + extra}, want: v2 + extra},
		"as Windows saves it": {files: map[string]string{"conf.d/a.toml": "\ufeffversion = 2\r\n" + v2 + strings.ReplaceAll(extra, "\n", "\r\n")}, want: v2 + extra},
		"a new runtime follows runc's cgroups": {
			files: map[string]string{"conf.d/a.toml": v2 + extra + v2 + "containerd.runtimes.kata.runtime_type = 'io.containerd.kata.v2'"},
			want:  v2 + "containerd.runtimes.extra.options.SystemdCgroup = true", gone: "kata.options",
		},
		"the later name wins, across versions": {
			files: map[string]string{
				"conf.d/1.toml": v2 + "max_concurrent_downloads = 1\n" + v3 + "cdi_spec_dirs = ['/a']",
				"conf.d/2.toml": v3Images + "max_concurrent_downloads = 2\n" + v2 + "cdi_spec_dirs = ['/b']",
				"conf.d/3.bak":  v2 + "max_concurrent_downloads = 3",
			},
			want: v2 + "max_concurrent_downloads = 2\n" + v2 + "cdi_spec_dirs = ['/b']",
		},
		"lists of plugins grow": {
			files: map[string]string{"conf.d/1.toml": "disabled_plugins = ['zfs']", "conf.d/2.toml": "disabled_plugins = ['io.containerd.nri.v1.nri']"},
			want:  "disabled_plugins = ['io.containerd.snapshotter.v1.zfs', 'io.containerd.nri.v1.nri']\nrequired_plugins = ['io.containerd.grpc.v1.cri']",
		},
		"several bin_dirs replace bin_dir": {
			files: map[string]string{"conf.d/a.toml": v3 + "cni.bin_dirs = ['/a', '/b']"}, want: v2 + "cni.bin_dirs = ['/a', '/b']", gone: "bin_dir =",
		},
		"config.toml replaced": {
			files: map[string]string{"config.toml": "version = 2\n" + v2 + "enable_cdi = true\n" + v2 + "registry.config_path = ''", "conf.d/a.toml": v2 + extra},
			want:  v2 + "enable_cdi = true\n" + v2 + extra + v2 + "registry.config_path = '/etc/containerd/certs.d'",
		},
		"imports in the user's order, nested and circular": {
			files: map[string]string{
				"config.toml":   "imports = ['own/*.toml', 'conf.d/*.toml', '" + MergedLink + "', 'config.toml']",
				"own/a.toml":    "imports = ['../nested.toml']\ndebug = {level = 'own', format = 'json'}",
				"conf.d/a.toml": "debug.level = 'conf.d'",
				"nested.toml":   "imports = ['own/a.toml']\noom_score = 1",
			},
			want: "debug = {level = 'conf.d', format = 'json'}\noom_score = 1", gone: "imports",
		},
		"another config_path keeps certs.d": {
			files: map[string]string{"conf.d/a.toml": v2 + "registry.config_path = '/own'", "certs.d/a.test/hosts.toml": "[host]"},
			want:  v2 + "registry.config_path = '/own:/etc/containerd/certs.d'\n" + v3Images + "use_local_image_pull = true",
		},
	} {
		t.Run(name, func(t *testing.T) {
			node := newNode(t, test.files)
			merged := node.apply(t)
			want, err := parseTOML([]byte(baked + test.want))
			must(t, err)
			walk(want, nil, func(k key, value any) {
				if got := get[any](merged, k); !reflect.DeepEqual(got, value) {
					t.Errorf("%s is %v, want %v", k, got, value)
				}
			})
			if test.gone != "" && strings.Contains(node[MergedPath], test.gone) {
				t.Errorf("%s is in:\n%s", test.gone, node[MergedPath])
			}
		})
	}
}

func TestRemovedFragmentLeavesNothing(t *testing.T) {
	stock := newNode(t, nil)
	stock.apply(t)
	node := newNode(t, map[string]string{"conf.d/a.toml": v2 + "enable_cdi = true\n" + v2 + "registry.mirrors.'a.test'.endpoint = ['https://m.test']"})
	node.apply(t)
	if node[MergedLink] != node[MergedPath] || stock[MergedLink] != "" {
		t.Error("want the merged file among the imports if there is a fragment, and only then")
	}
	delete(node, DropInDir+"/a.toml")
	node.apply(t)
	if !maps.Equal(node, stock) {
		t.Errorf("the node has %v", node)
	}
}

func TestMistakesNameTheirFile(t *testing.T) {
	for text, want := range map[string]string{
		"version = 2\n[plugins":                            "line 2",
		"version = 5":                                      "version must be",
		"imports = 'x'":                                    "imports must be a list",
		"disabled_plugins = ['cri']":                       "which kubelet needs",
		"[plugins.io.containerd.grpc.v1.cri]\nx = 1":       "whole name in quotes",
		v3 + "containerd.runtimes = 1":                     "runtimes must be a table",
		v2 + "containerd.default_runtime_name = 'nvidia'":  `default_runtime_name is "nvidia"`,
		v2 + "registry.configs.a.auth.password = 20241231": "password must be a string",
		v2 + "enable_cdi = 'refused'":                      "containerd says no",
	} {
		node := newNode(t, map[string]string{"conf.d/10.toml": "oom_score = 1", "conf.d/50.toml": text, "conf.d/90.toml": "oom_score = 2"})
		before := maps.Clone(node)
		_, err := Apply(t.Context(), node, func(_ context.Context, argv ...string) (string, error) {
			if strings.Contains(node[argv[2]], "refused") {
				return "", errors.New("containerd says no")
			}
			return "", nil
		})
		if err == nil || !strings.HasPrefix(err.Error(), DropInDir+"/50.toml: ") || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "20241231") {
			t.Errorf("%s: got %v, want the file and %q", text, err, want)
		}
		if !maps.Equal(node, before) {
			t.Errorf("%s: the files have changed", text)
		}
	}
}

func TestContainerdIsAskedOnlyAboutNewSettings(t *testing.T) {
	runs := 0
	count := func(context.Context, ...string) (string, error) { runs++; return "", nil }
	node := newNode(t, nil)
	for i, want := range []int{0, 1, 1} {
		_, err := Apply(t.Context(), node, count)
		if err != nil || runs != want {
			t.Errorf("start %d: containerd has run %d times, want %d: %v", i, runs, want, err)
		}
		node[DropInDir+"/a.toml"] = "oom_score = 1"
	}
}

func TestMirrorsBecomeHostsFiles(t *testing.T) {
	const own = "# mine\nserver = 'https://registry-1.docker.io'\n[host.'https://own.test']\n"
	node := newNode(t, map[string]string{
		"certs.d/docker.io/hosts.toml": own,
		"certs.d/tls.test/site.crt":    "",
		"conf.d/a.toml": `[plugins."io.containerd.grpc.v1.cri".registry]
			mirrors."docker.io".endpoint = ["https://m.test/v2/hub", "localhost:5000", "https://own.test"]
			mirrors."*".endpoint = ["https://all.test"]
			mirrors."../../x".endpoint = ["https://all.test"]
			configs."m.test" = {tls.insecure_skip_verify = true, auth.username = "me"}
			configs."tls.test".tls.ca_file = "/ca.pem"`,
	})
	merged := node.apply(t)
	if got, want := get[table](merged, cri("registry")), (table{"config_path": HostsDir, "configs": table{"m.test": table{"auth": table{"username": "me"}}}}); !reflect.DeepEqual(got, want) {
		t.Errorf("the registry settings are %v", got)
	}
	const pull = "capabilities = ['pull', 'resolve']\n"
	const all = "[host.\"https://all.test\"]\n" + pull
	want := map[string]string{
		"docker.io": own + "[host.\"https://m.test/v2/hub\"]\n" + pull + "override_path = true\nskip_verify = true\n[host.\"http://localhost:5000\"]\n" + pull,
		"_default":  all,
		"m.test":    "skip_verify = true\n" + all,
		"tls.test":  "ca = ['/ca.pem', '/etc/containerd/certs.d/tls.test/site.crt']\n" + all,
	}
	got := map[string]string{}
	for name, text := range node {
		if path.Base(name) == "hosts.toml" {
			got[path.Base(path.Dir(name))] = strings.ReplaceAll(text, Hosts{Source: mirrorsSource}.mark(), "")
		}
	}
	if !maps.Equal(got, want) {
		t.Errorf("got  %q\nwant %q", got, want)
	}

	first := maps.Clone(node)
	node.apply(t)
	if !maps.Equal(node, first) {
		t.Error("a second start changed the files")
	}
	delete(node, DropInDir+"/a.toml")
	node.apply(t)
	if node[HostsDir+"/docker.io/hosts.toml"] != own || !slices.Equal(node.Names(HostsDir), []string{"docker.io", "tls.test"}) {
		t.Errorf("without the fragment the node has %q", node)
	}
}

func TestHostsKeepTheUsersSettings(t *testing.T) {
	h := Hosts{Source: "s", Registry: "a.test", Server: Endpoint{CA: []string{"/ours"}}, Mirrors: []Endpoint{{URL: "https://m.test"}}, First: true}
	for own, want := range map[string]string{
		"server = 'https://b.test'\n  [host.'https://own.test']": "ca = ['/ours']\nserver = 'https://b.test'\n[host.\"https://m.test\"]\n  [host.'https://own.test']\n",
		"ca = 'own.crt'\n[host]\n":                               "ca = 'own.crt'\n[host.\"https://m.test\"]\n[host.\"https://a.test\"]\nca = ['/ours']\n[host]\n",
	} {
		text := []byte(own)
		for range 2 {
			var err error
			text, err = h.AddTo(text, memory{})
			if got := strings.ReplaceAll(string(text), h.mark(), ""); err != nil || got != want {
				t.Errorf("got %v and\n%s\nwant\n%s", err, got, want)
			}
		}
	}
	if _, err := h.AddTo([]byte("[host"), memory{}); err == nil || !strings.HasPrefix(err.Error(), h.Path()) {
		t.Errorf("a broken file gave %v", err)
	}
}
