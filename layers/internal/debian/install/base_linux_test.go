package install

import (
	"archive/tar"
	"cmp"
	"fmt"
	"io"
	"log/slog"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/nodebake/nodebake/internal/build/apt"
	"github.com/nodebake/nodebake/internal/build/tree"
	"github.com/nodebake/nodebake/internal/fetch"
	"github.com/nodebake/nodebake/internal/testenv"
	"github.com/nodebake/nodebake/layers/internal/emulator"
	"github.com/nodebake/nodebake/layers/internal/layertest"
	"github.com/nodebake/nodebake/layers/internal/plan"
	"github.com/nodebake/nodebake/layers/internal/remotecache"
	"github.com/nodebake/nodebake/layers/internal/sysprep"
	"github.com/nodebake/nodebake/manifests"
)

// buildDeb builds a package from a script that fills its directory.
func buildDeb(t *testing.T, name, version, fields, script string) string {
	t.Helper()
	root, file := t.TempDir(), filepath.Join(t.TempDir(), name+".deb")
	layertest.WriteFile(t, root+"/DEBIAN/control",
		fmt.Sprintf("Package: %s\nVersion: %s\nArchitecture: all\nMaintainer: test\nDescription: test\n%s", name, version, fields))
	testenv.Output(t, "bash", "-euc", `cd "$1"; umask 022; chmod 755 . DEBIAN
		file() { mkdir -p "$(dirname "$1")"; echo "$2" >"$1"; }
		script() { file "$1" "#!/bin/sh -e"$'\n'"$2"; chmod 755 "$1"; }
		sums() { find . -type f ! -path './DEBIAN/*' -printf '%P\0' | xargs -0 md5sum >DEBIAN/md5sums; }
		`+script+`
		SOURCE_DATE_EPOCH=1700000000 dpkg-deb --root-owner-group -Znone --build . "$2"`, "bash", root, file)
	return file
}

// smallSystem returns the files of a system's packages by name. Its essential package has the host's dpkg.
func smallSystem(t *testing.T) map[string]string {
	t.Helper()
	tools := t.TempDir()
	for e := range layertest.Machine(t, "cat diff dpkg dpkg-deb dpkg-split ln start-stop-daemon tar").Entries() {
		if e.Type == tree.File && e.Size > 0 && !strings.HasPrefix(e.Path, "/usr/lib/locale/") {
			layertest.WriteFile(t, tools+e.Path, string(e.Data.Bytes))
		}
	}
	return map[string]string{
		"base-files": buildDeb(t, "base-files", "1", "Essential: yes\n", `cp -r `+tools+`/* .; chmod -R 755 .; ln -s usr/bin bin; ln -s bash usr/bin/sh
			mkdir -p tmp var/lib/dpkg/updates; script usr/sbin/ldconfig 'echo /usr/lib/lib* >/etc/ld.so.cache'; sums`),
		"kmod":    buildDeb(t, "kmod", "1", "", `script usr/sbin/depmod 'echo DEPMOD; cat /usr/lib/modules/$1/*.ko >/usr/lib/modules/$1/modules.dep'`),
		"certs":   buildDeb(t, "certs", "1", "", `file usr/share/certs/a x; script DEBIAN/postinst 'ln -s /usr/share/certs/a /etc/a'`),
		"linux":   kernelDeb(t, "1"),
		"libidle": libraryDeb(t, "libidle", "1", ""),
		"libzz":   libraryDeb(t, "libzz", "1", ""),
		"libread": libraryDeb(t, "libread", "1", ""),
		"libmode": libraryDeb(t, "libmode", "1", ""),
		"liblink": libraryDeb(t, "liblink", "1", ""),
		"init": buildDeb(t, "init", "1", "Depends: kmod, libidle, libread, libmode, liblink, libzz\n", `
			script DEBIAN/preinst '[ ! -e /usr/bin/init ]'
			script DEBIAN/postinst 'echo CORE; ldconfig; cat /usr/lib/libread >/etc/copy; chmod 600 /usr/lib/libmode; ln /usr/lib/liblink /etc/link
				echo /usr/lib/lib* >/etc/names; echo more >>/usr/share/edited'
			file DEBIAN/conffiles /etc/init.conf; file etc/init.conf x; file usr/share/edited x; file usr/sbin/update-initramfs diverted
			file usr/bin/init x; chmod 4750 usr/bin/init; ln usr/bin/init usr/bin/telinit; file usr/share/empty ''; : >usr/share/empty
			file usr/share/doc/init/README x; file usr/share/doc/init/copyright x; file usr/share/doc/init/part/copyright x
			file "usr/share/$(printf 'long %.0s' {1..30})é" x; sums`),
	}
}

func libraryDeb(t *testing.T, name, version, more string) string {
	return buildDeb(t, name, version, "", fmt.Sprintf("file usr/lib/%s %s; sums\n%s", name, version, more))
}

func kernelDeb(t *testing.T, version string) string {
	return buildDeb(t, "linux", version, "Depends: kmod\n",
		`file usr/lib/modules/6/modules.order a.ko; file usr/lib/modules/6/a.ko `+version+`; script DEBIAN/postinst 'depmod 6'; sums`)
}

// pin puts a package's file into the cache.
func pin(t *testing.T, o fetch.Options, name, file, repository string) manifests.LockedPackage {
	t.Helper()
	f, err := os.Open(file)
	layertest.Must(t, err)
	defer f.Close()
	blob, err := o.Cache.Put(f)
	layertest.Must(t, err)
	return manifests.LockedPackage{Name: name, SHA256: blob.SHA256, Repository: repository}
}

// installation is an installer with a cache of its own, and the plan of some packages.
type installation struct {
	*Installer
	plan plan.Plan
	log  *strings.Builder
}

func newInstallation(t *testing.T, o fetch.Options, files map[string]string) installation {
	t.Helper()
	p := layertest.Plan(t, "", nil)
	p.Release.Base.Packages, p.Release.Base.Independent, p.Recipe.Base.Kernel = []string{"certs", "init"}, []string{"certs"}, "linux"
	for _, name := range slices.Sorted(maps.Keys(files)) {
		p.Lock.Base.Packages = append(p.Lock.Base.Packages, pin(t, o, name, files[name], "debian"))
	}
	return installationOf(p, o)
}

func installationOf(p plan.Plan, o fetch.Options) installation {
	log := &strings.Builder{}
	o.Log = slog.New(slog.NewTextHandler(log, &slog.HandlerOptions{Level: slog.LevelDebug}))
	client := apt.New(apt.DefaultConfig(p.Recipe.Base.Arch), o)
	return installation{New(client, o.Cache, remotecache.New(remotecache.Config{}, o), emulator.New(p, o), o.Log), p, log}
}

func (in installation) base(t *testing.T) *tree.Tree {
	t.Helper()
	root, _, err := in.Base(t.Context(), in.plan, nil)
	layertest.Must(t, err)
	return root
}

// plainBase installs the same waves in the ordinary way: from whole packages, in one root on the disk, with no stubs.
func (in installation) plainBase(t *testing.T) *tree.Tree {
	t.Helper()
	debs, err := in.download(t.Context(), in.plan.Lock.Base.Packages)
	layertest.Must(t, err)
	seed, err := seedTree(in.plan.BaseSystem())
	layertest.Must(t, err)
	s := rolesOf(in.plan).stages(debs)
	start := in.onPackages(s.essential.debs, seed, false)
	root, err := tree.Temporary(in.cache, func(out *tree.Builder) error {
		err := in.runSteps(t.Context(), start, in.copySteps(slices.Concat(s.core(), s.kernel, s.added)), contentsTo(out))
		return cmp.Or(err, sysprep.System(out))
	})
	layertest.Must(t, err)
	return root
}

func expectSameTree(t *testing.T, got, want *tree.Tree) {
	t.Helper()
	if tree.Digest(got) == tree.Digest(want) {
		return
	}
	t.Error("the trees differ")
	count := map[string]int{}
	for _, e := range slices.Concat(got.Entries, want.Entries) {
		count[e.Path+" "+tree.Digest(&tree.Tree{Entries: []tree.Entry{e}})]++
	}
	for _, entry := range slices.Sorted(maps.Keys(count)) {
		if count[entry] == 1 {
			t.Log("only one has", entry)
		}
	}
}

// Each base is made over the cache of the one before, and must be what dpkg alone makes of its packages.
func TestChangedPackages(t *testing.T) {
	files, warm := smallSystem(t), layertest.Offline(t)
	for _, change := range []struct {
		name, pkg, file string
		// runs names the scripts that must run again.
		runs string
	}{
		{"the first install", "libidle", files["libidle"], "CORE DEPMOD"},
		{"a library that no script reads", "libidle", libraryDeb(t, "libidle", "2", ""), ""},
		{"an older version of it", "libidle", libraryDeb(t, "libidle", "0", ""), ""},
		{"a conflict with another's old version", "libidle", buildDeb(t, "libidle", "5", "Conflicts: libzz (<< 2)\n", "file usr/lib/libidle 5; sums"), ""},
		{"an added package", "app", buildDeb(t, "app", "1", "", `script DEBIAN/postinst 'cat /usr/lib/libidle /usr/lib/modules/6/modules.dep >/etc/app'`), ""},
		{"the kernel", "linux", kernelDeb(t, "2"), "DEPMOD"},
		{"a library with one more file", "libidle", libraryDeb(t, "libidle", "3", "file usr/lib/libmore x; sums"), "CORE"},
		{"a library that gains a script", "libidle", libraryDeb(t, "libidle", "4", "file usr/lib/libmore x; sums; script DEBIAN/postinst 'echo $2 >/etc/was'"), "CORE"},
		{"a library that a script reads", "libread", libraryDeb(t, "libread", "2", ""), "CORE"},
		{"a library whose mode a script changes", "libmode", libraryDeb(t, "libmode", "2", ""), "CORE"},
		{"a library that a script links to", "liblink", libraryDeb(t, "liblink", "2", ""), "CORE"},
		{"a package that is not independent after all", "certs", buildDeb(t, "certs", "2", "", `script DEBIAN/postinst 'echo x >>/etc/names'`), "CORE CORE"},
	} {
		files[change.pkg] = change.file
		if strings.Contains(change.name, "conflict") {
			files["libzz"] = libraryDeb(t, "libzz", "2", "")
		}
		t.Run(change.name, func(t *testing.T) {
			in := newInstallation(t, warm, files)
			root := in.base(t)
			for _, script := range []string{"CORE", "DEPMOD"} {
				if got, want := strings.Count(in.log.String(), "msg="+script), strings.Count(change.runs, script); got != want {
					t.Errorf("%s ran %d times, want %d", script, got, want)
				}
			}
			expectSameTree(t, root, in.plainBase(t))
		})
	}
}

func TestSplitFailsOnACorruptPackage(t *testing.T) {
	file := libraryDeb(t, "lib", "1", "")
	info, err := os.Stat(file)
	layertest.Must(t, err)
	layertest.Must(t, os.Truncate(file, info.Size()-1000))
	deb, err := apt.OpenDeb(file)
	layertest.Must(t, err)
	_, err = deb.Split(t.Context(), "/dir", func(*tar.Header, io.Reader) error { return nil })
	layertest.WantError(t, err, "unpack the package lib")
}
