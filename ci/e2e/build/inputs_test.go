//go:build e2e && linux

package build

import (
	"crypto/sha256"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"testing"

	fakeregistry "github.com/nodebake/nodebake/internal/fake/registry"
)

func TestTheRecipesOwnDirectoryGivesOneImage(t *testing.T) {
	p := newProject(t, stock+`files: [{path: /opt/site, from: ., exclude: ["*.log"]}]`)
	p.write("index.html", "hello")
	p.write(".git/config", "url = https://user:token@git.test/site")
	p.write("debug.log", "")
	var manifests []string
	for _, output := range []string{"out", "out", "build/second", "."} {
		p.sh("nodebake build -o " + output)
		manifests = append(manifests, p.read(output+"/node.manifest.json"))
		if manifests[0] != manifests[len(manifests)-1] {
			t.Fatalf("build %d, into %s, gives another image", len(manifests), output)
		}
		// The first two are "." and "..".
		listed := strings.Fields(disk{t, p.path(output + "/node.raw")}.debugfs("ls -p /opt/site"))
		if len(listed) != 4 || !strings.Contains(listed[2], "/index.html/") || !strings.Contains(listed[3], "/nodebake.yaml/") {
			t.Fatalf("/opt/site has %s", listed)
		}
	}
}

func TestWhatCannotTakeEffectFailsTheBuild(t *testing.T) {
	for recipe, want := range map[string]string{
		"files: [{path: /proc/sys/vm/swappiness, content: '1'}]":                       "files[0].path: each boot mounts a new /proc",
		"files: [{path: /tmp/setup.sh, content: a}]":                                   "files[0]: /tmp/setup.sh would be removed unread",
		"files: [{path: /lib/systemd/system/apt-daily.timer.d/when.conf, content: a}]": "apt-daily.timer is masked by default",
	} {
		if r := newProject(t, stock+recipe).try("nodebake build"); r.ExitCode == 0 || !strings.Contains(r.Stderr, want) {
			t.Errorf("%s: want %q, got %v", recipe, want, r)
		}
	}
}

func TestTheSigningKeyReachesNoCache(t *testing.T) {
	const signed = stock + "secureBoot: {key: keys/k, cert: keys/c}\n"
	p := newProject(t, signed)
	p.sh(`mkdir -p keys site deb/DEBIAN
		openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=test -keyout keys/k -out keys/c
		openssl rsa -in keys/k -outform DER -out site/notes; openssl rsa -in keys/k -traditional | sed 's/$/\r/' >deb/crlf
		chmod 644 site/notes; tar -czf site.tgz site; zip -qr site.zip deb
		printf 'Package: keys\nVersion: 1\nArchitecture: all\nMaintainer: a\nDescription: a\n' >deb/DEBIAN/control; dpkg-deb -b deb keys.deb`)
	key := p.read("keys/k")
	fakeregistry.AddToLayout(p.path("layout"), "1", fakeregistry.Index(fakeregistry.Image("linux/amd64", fakeregistry.Gzip(fakeregistry.File("src/k", key)))))
	server := httptest.NewServer(http.FileServer(http.Dir(p.dir)))
	defer server.Close()
	sum := func(name string) string { return fmt.Sprintf("%x", sha256.Sum256([]byte(p.read(name)))) }

	// A script that hides the key from a search of the recipe.
	backwards := fmt.Sprintf("run: [{script: %q, needs: [base]}]", "rev >/opt/k <<EOF\n"+p.sh("rev keys/k")+"\nEOF")
	p.write("nodebake.yaml", stock+backwards)
	p.sh("nodebake build -o unsigned; rm -r unsigned")

	for _, c := range []struct{ field, recipe string }{
		{"run[0]", backwards},
		{"run[0].script", fmt.Sprintf("run: [{script: %q}]", "cat >/opt/k <<EOF\n"+key+"EOF")},
		{"files[0].content", fmt.Sprintf("files: [{path: /opt/k, content: %q}]", "# a copy\n"+key)},
		{"files[0].from", "files: [{path: /opt/k, from: site}]"},
		{"files[0].from", "files: [{path: /opt/k, from: keys}]\nformats: [bundle]"},
		{"files[0].from", "files: [{path: /opt/k, from: site.tgz, extract: true}]"},
		{"files[0].from", "files: [{path: /opt/k, from: site.zip}]"},
		{"features.f.files[0].from", "features: {f: {files: [{path: /opt/k, from: deb/crlf}]}}"},
		{"files[0]", fmt.Sprintf("files: [{path: /opt/k, urls: [%s/site.tgz], sha256: %q}]", server.URL, sum("site.tgz"))},
		{"images[0]", "images: [{ref: app:1, from: layout, keepLayers: true}]"},
		{"base.packages[0]", ""},
	} {
		p.write("nodebake.yaml", signed+c.recipe)
		command := "NODEBAKE_MIRROR_ONLY=0 nodebake build"
		if c.recipe == "" {
			command += " --set 'base.packages=[keys.deb]'"
		}
		r := p.try(command)
		if r.ExitCode != 1 || !strings.Contains(r.Stderr, c.field+": ") || !strings.Contains(r.Stderr, "this would put secureBoot.key in the image") {
			t.Errorf("%s, %.60q: %v", c.field, c.recipe, r)
		}
	}
	if _, err := os.Stat(p.path("out")); err == nil {
		t.Error("a build wrote outputs")
	}
	leaks := p.sh(fmt.Sprintf(`find "$NODEBAKE_CACHE" -type f -size -100k -exec grep -lF -e %q -e %q {} + || true
		find "$NODEBAKE_CACHE" -name %s -o -name %s -o -name %s`,
		strings.Fields(key)[15], strings.Fields(p.read("deb/crlf"))[15], sum("site.tgz"), sum("site.zip"), sum("keys.deb")))
	if leaks != "" {
		t.Errorf("the cache holds the key in\n%s", leaks)
	}
}
