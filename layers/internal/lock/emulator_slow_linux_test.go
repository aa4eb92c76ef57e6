//go:build slow

package lock

import (
	"bytes"
	"errors"
	"log/slog"
	"strings"
	"testing"

	"github.com/nodebake/nodebake/internal/build/mirror"
	"github.com/nodebake/nodebake/internal/build/sandbox"
	"github.com/nodebake/nodebake/internal/build/tree"
	"github.com/nodebake/nodebake/internal/fetch"
	"github.com/nodebake/nodebake/layers/internal/debian"
	"github.com/nodebake/nodebake/layers/internal/debian/install"
	"github.com/nodebake/nodebake/layers/internal/emulator"
	"github.com/nodebake/nodebake/layers/internal/layertest"
	"github.com/nodebake/nodebake/layers/internal/plan"
	"github.com/nodebake/nodebake/layers/internal/remotecache"
	"github.com/nodebake/nodebake/manifests"
)

// Both installs are offline and cold, so they also show that a mirror has all that the emulator needs.
func TestShortcutsLeaveWhatTheEmulatorAloneDoes(t *testing.T) {
	p := arm64Plan(t)
	dir := lockAndMirror(t, &p)
	offline := func() fetch.Options {
		o := layertest.Offline(t)
		o.Mirror = dir
		return o
	}
	o := offline()
	root := installBase(t, p, o)
	checkInstall(t, p, o, root)

	// No source has this emulator, and a cached base does not need it.
	p.Lock.Emulator.Packages = p.Lock.Emulator.Packages[:1]
	gone := *p.Lock
	gone.Emulator.Packages = []manifests.LockedPackage{{Name: p.Release.Emulator.Package, SHA256: strings.Repeat("0", 64)}}
	installBase(t, plan.Plan{Recipe: p.Recipe, Lock: &gone, Release: p.Release}, o)

	emulated := installBase(t, p, offline())
	if tree.Digest(root) == tree.Digest(emulated) {
		return
	}
	t.Error("the trees differ")
	digests := map[string]int{}
	for _, e := range append(root.Entries, emulated.Entries...) {
		digests[e.Path+" "+tree.Digest(&tree.Tree{Entries: []tree.Entry{e}})]++
	}
	for entry, count := range digests {
		if count == 1 {
			t.Log("only one has", entry)
		}
	}
}

// lockAndMirror pins the packages of p, and returns a mirror of them.
func lockAndMirror(t *testing.T, p *plan.Plan) string {
	t.Helper()
	o := fetch.Options{Cache: layertest.Cache(t, t.TempDir()), Log: slog.New(slog.DiscardHandler)}
	pol := newPolicy(*p, Refresh{})
	p.Lock = &manifests.Lock{}
	client, err := debian.NewClient(*p, o)
	layertest.Must(t, err)
	p.Lock.Base, err = pinPackages(t.Context(), "base", debian.BaseSet(*p, client.Config(), nil), pol.old.Base, pol, client)
	layertest.Must(t, err)
	p.Lock.Emulator, err = pinEmulator(t.Context(), *p, pol, "amd64", o)
	layertest.Must(t, err)
	dir := t.TempDir()
	to, err := mirror.Open(t.Context(), dir, func() {})
	layertest.Must(t, err)
	layertest.Must(t, errors.Join(copyPackages(t.Context(), *p, o, to), to.Close()))
	return dir
}

func installBase(t *testing.T, p plan.Plan, o fetch.Options) *tree.Tree {
	t.Helper()
	client, err := debian.NewClient(p, o)
	layertest.Must(t, err)
	installer := install.New(client, o.Cache, remotecache.New(remotecache.Config{}, o), emulator.New(p, o), o.Log)
	defer installer.Cleanup()
	root, _, err := installer.Base(t.Context(), p, nil)
	layertest.Must(t, err)
	return root
}

// checkInstall has the image's own programs judge it, and shows which of them the shortcuts replace.
func checkInstall(t *testing.T, p plan.Plan, o fetch.Options, root *tree.Tree) {
	t.Helper()
	box, err := emulator.New(p, o).Start(t.Context(), root.Entries, sandbox.Options{})
	layertest.Must(t, err)
	defer box.Close()
	for script, want := range map[string]string{
		`uname -m; dpkg --print-architecture; perl -MConfig -e 'print $Config{archname} =~ s/-.*//r'`: "aarch64\narm64\naarch64",

		`dpkg --audit; dpkg --verify | grep -Ev '^missing +/usr/(share/(doc|man|info|locale|lintian)|lib/udev/hwdb.d)/' || :`: "",
		`grep -rlE 'QEMU_CPU|nodebake-native' /boot /etc /root /usr /var || :`:                                                "",

		`readlink /proc/self/exe | grep -o x86-64`:                                       "x86-64\n",
		`LD_PRELOAD=libm.so.6 readlink /proc/self/exe`:                                   "/usr/bin/readlink\n",
		`cp /bin/readlink /tmp/copy; /tmp/copy /proc/self/exe`:                           "/tmp/copy\n",
		`grep -om1 asimd /proc/cpuinfo | uniq`:                                           "asimd\n",
		`install -m 4755 /bin/whoami /tmp; setpriv --reuid=nobody /tmp/whoami`:           "root\n",
		`setpriv --reuid=nobody sh -c 'echo "$0|$1|$(id -un)"' 'a  name' '* and quote"'`: "a  name|* and quote\"|nobody\n",
	} {
		var out bytes.Buffer
		err := box.Run(t.Context(), sandbox.Command{Args: []string{"/bin/sh", "-ec", script}, Shortcuts: true}, &out)
		if err != nil || out.String() != want {
			t.Errorf("%s: got %v and %q, want %q", script, err, &out, want)
		}
	}
}
