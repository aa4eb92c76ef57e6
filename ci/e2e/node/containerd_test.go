//go:build e2e && slow

package node_test

import (
	"encoding/base64"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/registry"
	"github.com/google/go-containerregistry/pkg/v1/random"
	"github.com/google/go-containerregistry/pkg/v1/remote"

	"github.com/nodebake/nodebake/ci/internal/harness"
	"github.com/nodebake/nodebake/internal/build/vm"
	"github.com/nodebake/nodebake/manifests"
)

const fragmentsRecipe = `name: fragments
base: {}
kubernetes: {version: %s}
containerd: {version: %s, config: %q}
features: {gpu: {containerd: %q}}
disk: {mode: %s}
images: [%s]
`

// loadedRuntimes asks the running CRI plugin.
const loadedRuntimes = `crictl info --output go-template --template '{{range $name, $_ := .config.containerd.runtimes}}{{$name}} {{end}}' | xargs`

func TestContainerdFragments(t *testing.T) {
	t.Run("1.7", func(t *testing.T) {
		checkFragments(t, harness.OlderKubernetes, manifests.VersionDistro, manifests.DiskWritable)
	})
	t.Run("2 on a sealed root", func(t *testing.T) { checkFragments(t, harness.Kubernetes, manifests.VersionAuto, manifests.DiskSealed) })
}

func checkFragments(t *testing.T, kubernetes, version, diskMode string) {
	const node = "n1"
	image := harness.Build(t, fmt.Sprintf(fragmentsRecipe, kubernetes, version, runtimeFragment(3, "recipe"), runtimeFragment(2, "gpu"),
		diskMode, harness.Busybox))
	cluster := harness.StartCluster(t)
	// Each has one image, which the node can pull only if one source's settings for origin.test hold.
	own, configured, legacy := serveImage(t, "own", ""), serveImage(t, "configured", "hunter2"), serveImage(t, "legacy", "")
	config := cluster.NodeConfig(node)
	config.Features = []string{"gpu"}
	config.Registries = []manifests.Registry{
		{Host: "origin.test", Mirrors: []string{"http://" + configured}},
		{Host: configured, Username: "me", Password: "hunter2"},
	}
	config.Files = []manifests.NodeFile{
		{Path: "/etc/containerd/conf.d/50-extra.toml", Content: runtimeFragment(2, "extra")},
		{Path: "/etc/containerd/conf.d/60-mirrors.toml", Content: `plugins."io.containerd.grpc.v1.cri".registry.mirrors."origin.test".endpoint = ["http://` + legacy + `"]`},
		{Path: "/etc/containerd/certs.d/origin.test/hosts.toml", Content: `[host."http://` + own + `"]`},
	}
	g := harness.Boot(t, vm.Config{Disks: []vm.Disk{{Image: image.Raw, Size: 10 * gib}}, FwCfg: harness.FwCfg(t, config)})
	cluster.AwaitReady(t, node, g)
	g.Sh(t, "nodebake-agent status --wait")

	t.Run("the recipe, user data, a feature and registries", func(t *testing.T) {
		g.Expect(t, loadedRuntimes, "extra gpu recipe runc")
		checkRuntimeRunsPod(t, cluster, node, "extra")
		g.Sh(t, "for repo in own configured legacy; do crictl pull origin.test/$repo:1; done")
	})
	t.Run("pulled layers are stored only unpacked", func(t *testing.T) {
		const compressed = `for blob in /var/lib/containerd/*.content/blobs/*/*; do if gzip -t $blob 2>/dev/null; then echo $blob; fi; done`
		// Deleting a lease with --sync runs the garbage collector.
		g.Sh(t, "ctr leases create --id gc; ctr leases delete --sync gc")
		g.Expect(t, compressed, "")
	})
	t.Run("no drift", func(t *testing.T) { g.Sh(t, "systemctl restart containerd; nodebake-agent check --quick") })
	t.Run("config dump shows what runs", func(t *testing.T) {
		g.Expect(t, `containerd config dump 2>/dev/null | grep -c 'SystemdCgroup = true'`, "4")
	})
	t.Run("a fragment of version 3, later", func(t *testing.T) {
		g.Sh(t, dropFragment("70-late.toml", runtimeFragment(3, "late")))
		g.Expect(t, loadedRuntimes, "extra gpu late recipe runc")
		checkRuntimeRunsPod(t, cluster, node, "late")
	})
	t.Run("a broken fragment is named", func(t *testing.T) {
		g.Sh(t, `echo 'plugins."io.containerd.grpc.v1.cri".enable_selinux = "yes"' >/etc/containerd/conf.d/55-broken.toml`)
		if r := g.Try(t, "systemctl restart containerd"); r.ExitCode == 0 {
			t.Error("containerd started")
		}
		t.Log(g.Sh(t, "journalctl --sync; journalctl --unit=containerd --output=cat | grep 'nodebake-agent: /etc/containerd/conf.d/55-broken.toml: ' | tail -n 1"))
		g.Sh(t, "rm /etc/containerd/conf.d/55-broken.toml; systemctl restart containerd")
	})
	t.Run("tools replace config.toml and copy the dump", func(t *testing.T) {
		g.Sh(t, `containerd config dump >/run/dump; mv /run/dump /etc/containerd/conf.d/99-tool.toml; systemctl restart containerd`)
		g.Expect(t, loadedRuntimes, "extra gpu late recipe runc")
		g.Sh(t, `cd /etc/containerd; rm conf.d/99-tool.toml conf.d/70-late.toml
			containerd config default | sed -E 's/(SystemdCgroup =) false/\1 true/; s|registry.k8s.io/pause:[0-9.]+|`+image.Manifest.SandboxImage+`|' >config.toml
			systemctl restart containerd; crictl rmi origin.test/legacy:1; crictl pull origin.test/legacy:1`)
		g.Expect(t, loadedRuntimes, "extra gpu recipe runc")
		checkRuntimeRunsPod(t, cluster, node, "gpu")
	})
}

func TestContainerdFragmentWithoutANodeConfig(t *testing.T) {
	const node = "n1"
	image := harness.Build(t, harness.Stock(t, "minimal")+"images: ["+harness.Busybox+"]\n")
	cluster := harness.StartCluster(t)
	g := harness.Boot(t, vm.Config{Disks: []vm.Disk{{Image: image.Raw, Size: 10 * gib}}})
	g.Sh(t, "nodebake-agent status --wait || true; while systemctl is-active --quiet nodebake-agent; do sleep 0.2; done")

	// The agent has provisioned nothing.
	g.Expect(t, `sed -i 's/^  sandbox_image.*/&\n  max_concurrent_downloads = 7/' /etc/containerd/config.toml
		containerd config dump | grep -c 'max_concurrent_downloads = 7'`, "1")
	g.Sh(t, dropFragment("40-early.toml", runtimeFragment(2, "early")))

	config := cluster.NodeConfig(node)
	config.Registries = []manifests.Registry{{Host: "origin.test", Mirrors: []string{"https://mirror.test"}, Username: "me", Password: "hunter2"}}
	config.Files = []manifests.NodeFile{
		{Path: "/etc/containerd/conf.d/50-extra.toml", Content: runtimeFragment(2, "extra")},
		{Path: "/etc/containerd/certs.d/origin.test/hosts.toml", Content: `[host."https://own.test"]`},
	}
	g.Sh(t, fmt.Sprintf(`echo %s | base64 -d >/root/config
		nodebake-agent run --platform local --config /root/config --target cloud-init >/root/cloud-config
		nodebake-agent run --platform local --config /root/cloud-config --retries 0`, base64.StdEncoding.EncodeToString(harness.JSON(t, config))))
	cluster.AwaitReady(t, node, g)
	g.Expect(t, `containerd config dump | grep -cE 'runtimes\.(early|extra)\]|downloads = 7|hunter2'; grep -c '^.host' /etc/containerd/certs.d/origin.test/hosts.toml`, "4\n2")
	checkRuntimeRunsPod(t, cluster, node, "extra")
}

// serveImage serves REPO:1, to the user "me" alone if there is a password, and returns the guest's HOST:PORT for it.
func serveImage(t *testing.T, repo, password string) string {
	t.Helper()
	images := registry.New(registry.Logger(log.New(io.Discard, "", 0)))
	open := httptest.NewServer(images)
	defer open.Close()
	image, err := random.Image(100, 1)
	if err != nil {
		t.Fatal(err)
	}
	ref, err := name.ParseReference(open.Listener.Addr().String() + "/" + repo + ":1")
	if err != nil {
		t.Fatal(err)
	}
	if err := remote.Write(ref, image); err != nil {
		t.Fatal(err)
	}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if _, given, _ := r.BasicAuth(); given != password {
			w.Header().Set("WWW-Authenticate", `Basic realm="test"`)
			w.WriteHeader(http.StatusUnauthorized)
			return
		}
		images.ServeHTTP(w, r)
	}))
	t.Cleanup(server.Close)
	return strings.Replace(server.Listener.Addr().String(), "127.0.0.1", vm.HostAddress, 1)
}
