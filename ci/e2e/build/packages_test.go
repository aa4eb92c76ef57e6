//go:build e2e && linux

package build

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	fakeapt "github.com/nodebake/nodebake/internal/fake/apt"
	"github.com/nodebake/nodebake/internal/testenv"
	"github.com/nodebake/nodebake/manifests"
)

// withBase is a recipe whose base has these settings.
func withBase(settings string) string {
	return strings.Replace(stock, "base: {}", "base: {"+settings+"}", 1)
}

func repositoryAt(url string) string {
	return `repositories: [{url: "` + url + `", suite: /, key: vendor.asc}]`
}

func (p project) readLock() *manifests.Lock {
	p.t.Helper()
	l, err := manifests.ParseLock([]byte(p.read("nodebake.lock")))
	must(p.t, err)
	return l
}

// wantLockChanges runs "nodebake lock", and compares the pins of packages that it takes out and puts in.
func (p project) wantLockChanges(args, want string) {
	p.t.Helper()
	before := p.readLock()
	p.sh("nodebake lock " + args)
	after := p.readLock()
	var got []string
	note := func(prefix string, some, others manifests.LockedPackages) {
		for _, pin := range some.Packages {
			if !slices.Contains(others.Packages, pin) {
				got = append(got, prefix+pin.Name+"="+pin.Version)
			}
		}
	}
	note("-", before.Base, after.Base)
	note("+", after.Base, before.Base)
	note("-mounter/", before.Mounter, after.Mounter)
	note("+mounter/", after.Mounter, before.Mounter)
	if strings.Join(got, " ") != want {
		p.t.Errorf("lock %s: got %v, want %s", args, got, want)
	}
}

// A vendor's versions outrank Debian's, which lets a test move the mounter's packages too.
func TestLockMovesOnlyWhatIsAskedFor(t *testing.T) {
	generation := func(v string) []fakeapt.Package {
		return []fakeapt.Package{
			{Name: "app", Version: v, Fields: "Depends: libapp (= " + v + ")"}, {Name: "libapp", Version: v},
			{Name: "bystander", Version: v}, {Name: "extra", Version: v}, {Name: "netbase", Version: v}, {Name: "cifs-utils", Version: v},
			{Name: "linux-image-test", Version: v}, {Name: "linux-headers-test", Version: v},
		}
	}
	r := fakeapt.NewRepository(t, generation("9:1")...)
	recipe := func(packages string) string {
		return withBase("security: false, kernel: linux-image-test, packages: ["+packages+"], "+repositoryAt(r.URL)) + "mounter: true\n"
	}
	p := newProject(t, recipe("app, bystander"))
	p.write("vendor.asc", string(r.Key))
	p.sh("nodebake lock")
	// Such is a lock of release 0.1.0.
	p.sh(`sed -i '/"requested": \[/,/\]/d; /"sources": \[/,/\]/d' nodebake.lock`)
	r.Publish(t, generation("9:2")...)

	p.wantLockChanges("--update app netbase",
		"-app=9:1 -libapp=9:1 -netbase=9:1 +app=9:2 +libapp=9:2 +netbase=9:2 -mounter/netbase=9:1 +mounter/netbase=9:2")
	// Headers are of use only with their own kernel.
	p.write("nodebake.yaml", recipe(`"bystander=9:1"`)+"features: {more: {packages: [extra, linux-headers-test]}}")
	p.wantLockChanges("", "-app=9:2 -libapp=9:2 -linux-image-test=9:1 +extra=9:2 +linux-headers-test=9:2 +linux-image-test=9:2")
}

// dropPin makes the lock that of a release which did not build a package in.
func (p project) dropPin(name string) {
	l := p.readLock()
	l.Base.Packages = slices.DeleteFunc(l.Base.Packages, func(pin manifests.LockedPackage) bool { return pin.Name == name })
	text, err := l.Marshal()
	must(p.t, err)
	p.write("nodebake.lock", string(text))
}

func TestALockThatLacksABuiltInPackage(t *testing.T) {
	p := newProject(t, stock)
	p.sh("nodebake lock")
	whole := p.read("nodebake.lock")
	p.dropPin("socat")
	older := p.read("nodebake.lock")

	r := p.try("nodebake build --locked --set 'formats=[bundle]' --lock nodebake.lock")
	wantAll(t, r.Stderr, "warning: ", "lacks", "socat")
	if r.ExitCode != 0 || p.read("nodebake.lock") != older {
		t.Errorf("want the lock left alone: %v", r)
	}
	p.sh("nodebake lock")
	if p.read("nodebake.lock") != whole {
		t.Error("the lock has not gained just socat")
	}
}

// vendorPackage does what vendors' scripts do, and depends on nothing.
var vendorPackage = fakeapt.Package{Name: "a-vendors-agent", Version: "1", Files: map[string]string{
	"DEBIAN/preinst": "#!/bin/sh -e\nuseradd --system agent\nsystemctl stop agent\n",
	"DEBIAN/postinst": `#!/bin/sh -ex
systemctl daemon-reload
/bin/systemctl enable --now agent
systemctl start agent
systemctl restart containerd
service agent restart
if [ -d /run/systemd/system ]; then systemctl enable guarded; fi
udevadm control --reload-rules
depmod -a
modprobe overlay
sysctl -w net.ipv4.ip_forward=1
sysctl --system
echo "$(command -v systemctl) $(uname -r) $(tree --version)" >/etc/agent.facts
`,
	"usr/lib/systemd/system/agent.service":   "[Service]\nExecStart=/bin/true\n[Install]\nWantedBy=multi-user.target\n",
	"usr/lib/systemd/system/guarded.service": "[Service]\nExecStart=/bin/true\n[Install]\nWantedBy=multi-user.target\n",
}}

func checkVendorPackage(d disk) {
	for _, unit := range []string{"agent", "guarded"} {
		wantAll(d.t, d.stat("/etc/systemd/system/multi-user.target.wants/"+unit+".service"), "Type: symlink")
	}
	wantAll(d.t, d.cat("/etc/agent.facts"), "/usr/bin/systemctl ", "-cloud-amd64 tree v")
	for _, program := range []string{"/usr/bin/systemctl", "/usr/bin/kmod", "/usr/sbin/sysctl", "/usr/bin/uname"} {
		if !strings.HasPrefix(d.cat(program), "\x7fELF") {
			d.t.Errorf("%s is not the real one", program)
		}
	}
}

// The host's settings are the test's own, through APT_CONFIG.
func TestAScriptsAptWorksAsTheHostsDoes(t *testing.T) {
	hostsMirror := strings.Fields(testenv.Output(t, "apt-get", "indextargets", "--no-release-info", "--format", "$(REPO_URI) $(RELEASE)"))
	archive := func(pocket string) string {
		return hostsMirror[slices.IndexFunc(hostsMirror, func(s string) bool { return strings.Contains(s, pocket) && !strings.Contains(s, "/") })-1]
	}
	r := fakeapt.NewRepository(t, fakeapt.Package{Name: "private-tool", Version: "1"})
	const password = "a-password-of-the-hosts"
	private := r.Private(t, "me", password).URL

	p := newProject(t, withBase(`repositories: [{url: "`+private+`", suite: /, key: vendor.asc}, {url: "file://`+r.Dir+`", suite: /, key: vendor.asc}]`)+`
disk: {size: 3G}
run: [{network: true, script: "apt-get update --error-on=any; apt-get install --yes tree private-tool"}]`)
	p.write("vendor.asc", string(r.Key))
	host := project{t, t.TempDir()}
	host.write("the-hosts-mirrors.list", archive("-updates")+"\n")
	host.write("sources.list", "deb mirror+file:"+host.path("the-hosts-mirrors.list")+" trixie-updates main\ndeb "+archive("-security")+" trixie-security main\n")
	host.write("apt.conf", fmt.Sprintf("Dir::Etc::sourcelist %q; Dir::Etc::sourceparts %q;", host.path("sources.list"), t.TempDir()))
	host.write("passwords", "machine "+private+" login me password "+password)
	env := fmt.Sprintf("export APT_CONFIG=%q NODEBAKE_APT_AUTH_FILE=%q", host.path("apt.conf"), host.path("passwords"))
	p.sh(env + "; nodebake build")

	d := disk{t, p.path("out/node.raw")}
	wantAll(t, d.cat(manifests.InstallCompletePath), "  - tree version ", "  - private-tool version 1")
	if left := d.debugfs("ls /var/lib/apt/lists/auxfiles"); strings.Contains(left, "list") {
		t.Errorf("the image holds apt's copy of the list of mirrors: %s", left)
	}
	if left := d.debugfs("ls /etc/apt/auth.conf.d"); strings.Contains(left, "nodebake-build") {
		t.Errorf("the image holds the link to the host's passwords: %s", left)
	}
	if r := p.try("grep -rlF -e " + password + " -e the-hosts-mirrors -e nodebake-host/ out nodebake.lock"); r.ExitCode != 1 {
		t.Errorf("something of the host's has stayed: %v", r)
	}
}
