package layers

import (
	"crypto/sha256"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	fakeregistry "github.com/nodebake/nodebake/internal/fake/registry"
	"github.com/nodebake/nodebake/internal/fetch"
	"github.com/nodebake/nodebake/manifests"
)

func testLocker(b *baker) *locker {
	return &locker{baker: b, old: &manifests.Lock{}, seen: map[string]bool{}}
}

func TestAutoRuntime(t *testing.T) {
	for kubernetes, want := range map[string]string{"1.35.9": manifests.VersionDistro, "1.36.0": upstreamContainerd} {
		k := testLocker(testBaker(t, "", map[string]string{}))
		k.recipe.Kubernetes.ExtraVersions = []string{kubernetes}
		must(t, k.lockRuntime(t.Context()))
		if got := k.lock.Runtime.Containerd; got != want || slices.Contains(k.baseSystem().packages, "containerd") != (want == manifests.VersionDistro) {
			t.Errorf("Kubernetes %s gets containerd %s and the packages %v, want %s", kubernetes, got, k.baseSystem().packages, want)
		}
	}
}

func TestAutoTakesTheContainerdThatIsTested(t *testing.T) {
	modules, err := os.ReadFile("../go.mod")
	if err != nil || !strings.Contains(string(modules), "github.com/containerd/containerd/v2 v"+upstreamContainerd+"\n") {
		t.Errorf("go.mod, whose containerd the end-to-end tests boot, does not have %s: %v", upstreamContainerd, err)
	}
}

// The mirror has each project's files under the names, and with the checksum files, that it publishes.
func TestUpstreamRuntime(t *testing.T) {
	program := func(name string) fakeregistry.Member {
		m := fakeregistry.File(name, name).Owner(1001, 127)
		m.Mode = 0o755
		return m
	}
	files := map[string]string{}
	publish := func(dir, name, checksums, format, content string) {
		files["mirror/files/"+dir+name] = content
		files["mirror/files/"+dir+checksums] = fmt.Sprintf(format, sha256.Sum256([]byte(content)), name)
	}
	const containerd, cni = "containerd-2.1.5-linux-amd64.tar.gz", "cni-plugins-linux-amd64-v1.8.0.tgz"
	publish("github.com/containerd/containerd/releases/download/v2.1.5/", containerd, containerd+".sha256sum", "%x  %s\n", string(fakeregistry.Tar(program("bin/containerd"))))
	publish("github.com/containernetworking/plugins/releases/download/v1.8.0/", cni, cni+".sha256", "%x  %s\n", string(fakeregistry.Tar(program("./bridge"), program("./loopback"), fakeregistry.File("./LICENSE", ""))))
	publish("github.com/opencontainers/runc/releases/download/v1.3.3/", "runc.amd64", "runc.sha256sum", "-----BEGIN PGP SIGNED MESSAGE-----\nHash: SHA256\n\n%x  %s\n", "runc")
	for _, name := range kubernetesPrograms() {
		publish("dl.k8s.io/release/v1.34.3/bin/linux/amd64/", name, name+".sha256", "%x%.0s", name)
	}
	b := testBaker(t, "containerd: {version: 2.1.5}\nrunc: {version: v1.3.3}\ncni: {version: 1.8.0}", files)
	b.fetch = fetch.New(fetch.Options{Cache: b.cache, Mirror: b.recipe.Dir + "/mirror", Offline: true, Log: b.log})
	must(t, testLocker(b).lockRuntime(t.Context()))
	must(t, testLocker(b).lockDownloads(t.Context()))
	b.lock.Kubernetes = []manifests.LockedKubernetes{{Images: []string{"registry.k8s.io/pause:3.10"}}}

	var s stack
	for _, next := range []step{{"containerd", b.containerd}, {"cni", b.cni}, {"kubernetes", b.kubernetes}} {
		var err error
		s, err = b.push(t.Context(), s, next)
		must(t, err)
	}
	view, err := s.view()
	must(t, err)
	for _, p := range []string{"/usr/local/bin/containerd", "/usr/local/sbin/runc", "/opt/cni/bin/bridge", "/usr/bin/kubelet"} {
		if e := view.Stat(p); e == nil || e.Mode != 0o755 || e.UID != 0 || e.GID != 0 {
			t.Errorf("%s is %+v, want a program of root's", p, e)
		}
	}
	if view.Stat("/opt/cni/bin/LICENSE") != nil || slices.Contains(b.baseSystem().packages, cniPackage) {
		t.Error("want only upstream's programs as plugins")
	}

	// A lock cannot put another file in the place of one whose digest the recipe gives.
	b.recipe.Files = []manifests.File{{Path: "/x", Download: manifests.Download{URLs: []string{"https://example.com/x"}, SHA256: fmt.Sprintf("%064d", 1)}}}
	k := testLocker(b)
	k.refresh.Frozen = true
	k.old.Downloads = append(b.lock.Downloads, manifests.LockedDownload{Recipe: b.fileEntries()[0].download().digest(), SHA256: b.lock.Downloads[0].SHA256}) //nolint:gocritic // locking makes a new list
	wantError(t, k.lockDownloads(t.Context()), "files[0]: the lock does not cover")

	// This kubelet has no flag for the mounter.
	b.recipe.Mounter = true
	_, err = b.kubernetes(t.Context(), nil)
	wantError(t, err, "kubelet 1.34.3 has no --"+mounterFlag)
}
