//go:build e2e && slow && linux

package build

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"path"
	"regexp"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/nodebake/nodebake/ci/internal/harness"
	fakeregistry "github.com/nodebake/nodebake/internal/fake/registry"
)

// remoteProject adds to everythingProject each other kind of remote input. Its directory "upstream" stands in for
// the release sites, and its own servers want a password. bundle.yaml is the same recipe without the feature.
func remoteProject(t *testing.T) (p project, requests func() int64) {
	p = everythingProject(t)
	recipe := forBundle(p.read("nodebake.yaml"))
	repository := fakeregistry.Must(url.Parse(regexp.MustCompile(`http://[0-9.:]+`).FindString(recipe)))
	var asked atomic.Int64
	guard := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		asked.Add(1)
		if _, password, _ := r.BasicAuth(); password != "hunter2" {
			w.WriteHeader(http.StatusUnauthorized)
		} else if r.URL.Path == "/get" {
			fmt.Fprint(w, "file ", r.FormValue("id"))
		} else {
			httputil.NewSingleHostReverseProxy(repository).ServeHTTP(w, r)
		}
	}))
	t.Cleanup(guard.Close)
	private := strings.Replace(guard.URL, "://", "://user:hunter2@", 1)
	byQuery := func(id string) string {
		return fmt.Sprintf(`{path: /srv/%s, urls: ["%s/get?id=%[1]s&key=hunter2"], sha256: "%[3]x"}`, id, private, sha256.Sum256([]byte("file "+id)))
	}

	registry := fakeregistry.NewRegistry(t, nil)
	image := func(name string) string {
		index := fakeregistry.Index(fakeregistry.Image("linux/arm64"), fakeregistry.Image("linux/amd64", fakeregistry.Gzip(fakeregistry.File("name", name))))
		return registry.Add(name+":1", index) + "@" + fakeregistry.Digest(index)
	}

	p.sh(`cp -as "$(realpath "$NODEBAKE_MIRROR")" upstream`)
	release := func(name, checksums string, content []byte) {
		p.write("upstream/files/github.com/"+name, string(content))
		p.write("upstream/files/github.com/"+path.Join(path.Dir(name), checksums), fmt.Sprintf("%x  %s\n", sha256.Sum256(content), path.Base(name)))
	}
	bridge, loopback := fakeregistry.File("bridge", "#!/bin/sh\n"), fakeregistry.File("loopback", "#!/bin/sh\n")
	bridge.Mode, loopback.Mode = 0o755, 0o755
	const plugins = "cni-plugins-linux-amd64-v1.8.0.tgz"
	release("opencontainers/runc/releases/download/v1.3.0/runc.amd64", "runc.sha256sum", []byte("#!/bin/sh\n"))
	release("containernetworking/plugins/releases/download/v1.8.0/"+plugins, plugins+".sha256", fakeregistry.Tar(bridge, loopback))

	recipe = strings.NewReplacer(
		repository.String(), private,
		"kubernetes:\n", "kubernetes:\n  extraVersions: ["+harness.OlderKubernetes+"]\n",
		"images: [", "images: ["+image("pinned")+", ",
		"files:\n", "files:\n  - "+byQuery("a")+"\n  - "+byQuery("b")+"\n",
		"runc: {version: distro}\n", "runc: {version: 1.3.0}\ncni: {version: 1.8.0}\n",
	).Replace(recipe)
	tagged, _, _ := strings.Cut(image("tagged"), "@")
	p.write("bundle.yaml", recipe+"formats: [bundle]\n")
	p.write("nodebake.yaml", recipe+fmt.Sprintf("features: {extra: {packages: [tree], images: [%q], files: [%s]}}\n", tagged, byQuery("c")))
	return p, func() int64 { return asked.Load() + registry.Requests.Load() }
}

// forBundle removes from everything.yaml the keys that a bundle cannot have.
func forBundle(recipe string) string {
	return regexp.MustCompile(`(?m)^(users|trustedCAs):.*\n`).ReplaceAllString(recipe, "")
}

// fill runs a script that ends in "nodebake mirror".
func (p project) fill(script string) (r struct{ Files, Copied, Mended int }) {
	p.t.Helper()
	must(p.t, json.Unmarshal([]byte(p.sh(script+" --no-advisories --json")), &r))
	return r
}

func TestMirror(t *testing.T) {
	const online = "export NODEBAKE_MIRROR=upstream NODEBAKE_MIRROR_ONLY=0; "
	const nothing = "unset NODEBAKE_MIRROR NODEBAKE_MIRROR_ONLY; export NODEBAKE_CACHE=$(mktemp -dp .); "
	const listing = "find . -type f | sort | xargs sha256sum"
	p, requests := remoteProject(t)
	first := p.fill(online + "nodebake mirror 'the mirror'")
	if second := p.fill(online + "nodebake mirror 'the mirror' bundle.yaml"); first.Copied != first.Files || second.Copied != 0 {
		t.Errorf("the first recipe: %+v; one that needs a part of that: %+v", first, second)
	}
	p.sh(online + "nodebake build --locked -o online; nodebake build bundle.yaml --locked -o online/bundle")
	whole := p.sh("cd 'the mirror'; sha256sum --quiet --check mirror.sha256; " + listing)
	if r := p.try("grep -rlF -e hunter2 -e $(printf user:hunter2 | base64) 'the mirror'"); r.ExitCode != 1 || strings.Contains(whole, "hunter2") {
		t.Errorf("the mirror holds a password: %v", r)
	}

	t.Run("another run asks no server, and repairs", func(t *testing.T) {
		p, before := project{t, p.dir}, requests()
		if r := p.fill(nothing + "nodebake mirror 'the mirror' --mirror 'the mirror' --locked"); r.Copied != 0 || r.Files != first.Files || requests() != before {
			t.Errorf("%+v, after %d requests", r, requests()-before)
		}
		p.sh(`cd 'the mirror'; truncate -s 5 debs/vendor-tool* files/*/provider sha256/* "$(ls -dS images/blobs/*/* | tail -1)"; rm files/*/absent.tar`)
		if r := p.fill(online + "nodebake mirror 'the mirror'"); r.Mended != 5 || r.Copied != 6 || p.sh("cd 'the mirror'; "+listing) != whole {
			t.Errorf("%+v", r)
		}
	})

	t.Run("runs that are killed, and run side by side", func(t *testing.T) {
		p := project{t, p.dir}
		p.sh(online + `for sign in files/dl.k8s.io images/blobs debs; do
				nodebake mirror --no-advisories other --locked & until [ -e other/$sign ]; do kill -0 $!; sleep 0.01; done; kill -KILL $! || true; wait
				(cd other; find . -type f ! -name '.*' ! -name index.json ! -name mirror.sha256 ! -path './files/127*' -exec cmp {} '../the mirror/{}' \; >../differences)
				[ ! -s differences ]
			done
			nodebake mirror --no-advisories other --locked & nodebake mirror --no-advisories other bundle.yaml --locked; wait $!`)
		// Which of the files with one URL has that URL's place is a matter of chance.
		settled := regexp.MustCompile(`(?m)^.*(/get|  \./sha256/.*|mirror.sha256)\n`)
		if got := p.sh("cd other; sha256sum --quiet --check mirror.sha256; " + listing); settled.ReplaceAllString(got+"\n", "") != settled.ReplaceAllString(whole+"\n", "") {
			t.Errorf("got:\n%s\nwant:\n%s", got, whole)
		}
		must(t, os.RemoveAll(p.path("other")))
	})

	t.Run("what is missing is named", func(t *testing.T) {
		p := project{t, p.dir}
		for remove, want := range map[string]string{
			"files/dl.k8s.io/*/*/*/*/*/kubectl": "download kubectl " + harness.OlderKubernetes,
			"debs/pool/main/n/nfs-utils":        "the package libnfsidmap1",
			"images/blobs":                      "registry.test/layered:1",
		} {
			r := p.try(nothing+"rm -rf holed; cp -al 'the mirror' holed; rm -r holed/"+remove+"; nodebake build bundle.yaml --offline --mirror holed -o none", unshare("--net")...)
			wantAll(t, r.Stderr, want, "holed/", `run "nodebake mirror DIR"`)
			if r.ExitCode != 1 {
				t.Error(r)
			}
		}
	})

	const same = `nodebake build $flags --locked -o $out; nodebake build bundle.yaml $flags --locked -o $out/bundle; diff -r online $out; rm -r $out "$NODEBAKE_CACHE"`
	t.Run("moved and read-only, with no interface up", func(t *testing.T) {
		wantAll(t, project{t, p.dir}.sh(nothing+`exec 2>&1; [ -z "$(ip -o link show up)" ]
			cp -r 'the mirror' moved; mount --bind -o ro moved moved; mount -t tmpfs tmpfs 'the mirror'
			flags="--offline --mirror moved" out=offline; `+same, unshare("--net", "--mount")...), "base: done")
	})
	t.Run("over HTTP, with only loopback", func(t *testing.T) {
		wantAll(t, project{t, p.dir}.sh(nothing+`exec 2>&1; ip link set lo up
			busybox httpd -f -p 127.0.0.1:8080 -h 'the mirror' & trap "kill $!" EXIT
			flags="--mirror-only --mirror http://127.0.0.1:8080" out=served; `+same, unshare("--net")...), "base: done")
	})
}

func TestMirrorWarnsOfAScriptWithNetwork(t *testing.T) {
	p := newProject(t, stock+"run: [{script: 'true', network: true}]\n")
	wantAll(t, p.sh("nodebake mirror m 2>&1"), "warning: nodebake.yaml:4:", "run[0]", "network: true")
}
