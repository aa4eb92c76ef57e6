//go:build e2e && linux

package build

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/nodebake/nodebake/internal/version"
)

// sound is a host with nothing wrong, but for QEMU's accelerator, over which a test has no say. Its mounts are the test's own.
const sound = `unset {HTTP,HTTPS,ALL}_PROXY {http,https,all}_proxy NODEBAKE_CACHE NODEBAKE_APT_SECURITY_MIRROR
	export NODEBAKE_APT_MIRROR=http://user:hunter2@127.0.0.1:1/debian XDG_CACHE_HOME=$PWD/small/cache
	bin=$(dirname "$(command -v nodebake)"); mkdir -p small; mount -t tmpfs -o size=5G tmpfs small; cd small
	doctor() { $as "$bin/nodebake" doctor --json "$@"; }
	as=
	hide() { mount --bind /dev/null "$(realpath "$(command -v "$1")")"; hash -r; }
	# The checkout may be closed to others.
	user() {
		mkdir -p mirror/files; cp "$bin"/nodebake{,-agent} .; bin=$PWD; export NODEBAKE_MIRROR=mirror
		echo "nobody:$1" >subids; mount --bind subids /etc/subuid; mount --bind subids /etc/subgid
		as="setpriv --reuid nobody --regid nogroup --clear-groups"
	}
	`

func TestDoctor(t *testing.T) {
	type outcome struct{ script, check, status, detail string }
	tests := map[string]outcome{
		"nothing is wrong": {`doctor; [ -z "$(ls -A)" ] || exit 9`, "sandbox", "ok", ""},

		"no apt":         {"hide apt-get; doctor", "apt", "failed", "Debian or Ubuntu"},
		"no dpkg-deb":    {"hide dpkg-deb; doctor", "apt", "failed", "dpkg-deb does not run"},
		"no uidmap":      {"user 300000:65536; hide newuidmap; doctor", "ids sandbox", "failed", "install the package uidmap"},
		"too few ids":    {"user 300000:1000; doctor", "ids sandbox", "failed", "usermod --add-subuids"},
		"no namespaces":  {`as="unshare --map-root-user bash limit"; echo 'echo 0 >/proc/sys/user/max_user_namespaces; exec "$@"' >limit; doctor`, "sandbox", "failed", "sysctl -w"},
		"a masked /proc": {"mount -t tmpfs tmpfs /proc/fs; doctor", "sandbox", "failed", "--privileged"},
		"a noexec cache": {"mount -o remount,noexec .; doctor", "sandbox", "failed", "noexec"},

		"no agent":          {`cp "$bin/nodebake" .; PATH=/usr/sbin:/usr/bin; bin=$PWD; doctor`, "agent", "failed", "NODEBAKE_AGENT"},
		"a dynamic agent":   {"doctor --agent /bin/bash", "agent", "failed", "not static"},
		"an older agent":    {`LC_ALL=C sed -E "s/($stamp)[0-9]/\19/" "$bin/nodebake-agent" >agent; doctor --agent agent`, "agent", "failed", "of release 9"},
		"a read-only disk":  {"mount -o remount,ro .; doctor", "cache output", "failed", "read-only file system"},
		"a full disk":       {"mount -o remount,size=50M .; doctor", "cache output", "failed", "make room"},
		"a tight disk":      {"mount -o remount,size=2G .; doctor", "cache", "warning", "nodebake cache prune"},
		"another's cache":   {"mkdir -m 777 theirs; mkdir -m 700 theirs/v1; user 300000:65536; doctor --cache theirs", "cache", "failed", "belongs to one user"},
		"a file as output":  {"touch out; doctor", "output", "failed", "not a directory"},
		"a quote in a path": {`doctor --cache 'a"b'`, "cache", "failed", "no quote"},

		"a misspelt mirror":    {"doctor --mirror typo", "mirror", "failed", "typo"},
		"no mirror to keep to": {"NODEBAKE_MIRROR= doctor", "mirror", "failed", "needs a mirror"},
		"an empty mirror":      {"doctor --mirror .", "mirror", "warning", "nodebake mirror"},
		"a mirror's URL":       {"doctor --mirror https://user:hunter2@mirror.test/m?key=hunter2", "mirror", "ok", "https://mirror.test/m"},
		"a bad archive":        {"NODEBAKE_APT_MIRROR=archive.test/debian doctor", "debian", "failed", "NODEBAKE_APT_MIRROR"},
		"no archive":           {"mount -t tmpfs tmpfs /etc/apt; NODEBAKE_APT_MIRROR= doctor", "debian", "warning", "snapshot.debian.org"},

		"a proxy":         {"https_proxy=user:hunter2@proxy.test:3128 doctor", "proxy", "ok", "https_proxy=http://proxy.test:3128"},
		"a bad proxy":     {"https_proxy=http://user:hunter2/x@proxy.test:3128 doctor", "proxy", "failed", "%2F"},
		"a proxy for Go":  {"HTTPS_PROXY=proxy.test:3128 doctor", "proxy", "warning", "set https_proxy too"},
		"only HTTP proxy": {"http_proxy=proxy.test:3128 doctor", "proxy", "warning", "HTTPS_PROXY"},

		"no QEMU":     {"hide qemu-system-x86_64; doctor", "qemu", "warning", "apt-get install qemu-system-x86"},
		"no qemu-img": {"hide qemu-img; doctor", "qemu", "warning", "qemu-utils"},
		"no firmware": {`for d in /usr/share/{OVMF,qemu}; do mount -t tmpfs tmpfs $d; done; doctor`, "qemu", "warning", "no UEFI firmware"},
		"no KVM":      {"[ ! -e /dev/kvm ] || { touch kvm; mount --bind -o ro kvm /dev/kvm; }; doctor", "qemu", "warning", "/dev/kvm"},
	}
	if os.Geteuid() == 0 { // otherwise all of these tests run without root, and no further ids can be had
		tests["an ordinary user"] = outcome{"user 300000:65536; doctor", "ids", "ok", "from 300000 in /etc/subuid"}
	} else {
		delete(tests, "another's cache")
	}
	for name, test := range tests {
		t.Run(name, func(t *testing.T) {
			p := newProject(t, "")
			must(t, os.Chmod(filepath.Dir(filepath.Dir(p.dir)), 0o755))
			// With no interface up, nothing can be contacted.
			r := p.try(sound+"stamp="+version.StampPrefix+"; "+test.script, unshare("--mount", "--net")...)
			var report struct {
				OK     bool
				Checks []struct{ Name, Status, Detail string }
			}
			if err := json.Unmarshal([]byte(r.Stdout), &report); err != nil {
				t.Fatal(err, r)
			}
			var concerned []string
			for _, c := range report.Checks {
				switch {
				case strings.Contains(test.check, c.Name):
					concerned = append(concerned, c.Name)
					if c.Status != test.status || !strings.Contains(c.Detail, test.detail) {
						t.Errorf("got %+v, want %s with %q", c, test.status, test.detail)
					}
				case c.Status != "ok" && c.Name != "qemu":
					t.Errorf("another check has %+v", c)
				}
			}
			failed := test.status == "failed"
			if strings.Join(concerned, " ") != test.check || report.OK == failed || r.ExitCode != map[bool]int{true: 1}[failed] || strings.Contains(fmt.Sprint(r), "hunter2") {
				t.Error(r)
			}
		})
	}
}
