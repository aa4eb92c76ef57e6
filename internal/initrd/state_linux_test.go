package initrd

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/nodebake/nodebake/internal/spec/dropin"
	"github.com/nodebake/nodebake/internal/spec/paths"
	"github.com/nodebake/nodebake/internal/spec/sealed"
)

const changes = sealed.ChangesDir + "/etc/upper"

// node is a directory that stands for a sealed root.
type node struct {
	*testing.T
	dir string
}

func newNode(t *testing.T) node {
	n := node{t, t.TempDir()}
	n.put(paths.KubernetesDir+"/1.33.4/kubelet", "")
	n.put("/etc/hosts", "")
	n.put("/var/outside/kept", "")
	return n
}

func (n node) check(err error) {
	n.Helper()
	if err != nil {
		n.Fatal(err)
	}
}

// put writes a file, or a link if content starts with an arrow.
func (n node) put(p, content string) {
	n.Helper()
	n.check(os.MkdirAll(filepath.Dir(n.dir+p), 0o755))
	if target, isLink := strings.CutPrefix(content, "-> "); isLink {
		n.check(os.Symlink(target, n.dir+p))
	} else {
		n.check(os.WriteFile(n.dir+p, []byte(content), 0o644))
	}
}

func (n node) has(p string) bool {
	_, err := os.Lstat(n.dir + p)
	return err == nil
}

func (n node) boot() (discarded []string) {
	n.Helper()
	_, _, err := sealedRoot{dir: n.dir, onDiscard: func(p string, _ error) { discarded = append(discarded, p) }}.prepareOverlay("/etc")
	n.check(err)
	return discarded
}

func TestWhatABootDiscards(t *testing.T) {
	gate := dropin.StorageGates()[1]
	for _, c := range []struct{ path, content, discarded string }{
		{"/etc/passwd", "x", ""},
		{"/etc/systemd/network/10-bond.netdev", "x", ""},
		{"/etc/systemd/resolved.conf.d/a.conf", "x", ""},
		{"/etc/nodebake/proxy.env", "x", ""},
		{gate.Path, gate.Text, ""},
		{paths.KubernetesLink, "-> " + paths.KubernetesDir + "/1.33.4", ""},

		{gate.Path, gate.Text + "[Service]\n", gate.Path},
		{gate.Path, strings.ToUpper(gate.Text), gate.Path},
		{gate.Path, "-> /var/outside/kept", gate.Path},
		{paths.KubernetesLink, "-> /var/outside", paths.KubernetesLink},
		{paths.KubernetesLink, "-> " + paths.KubernetesDir + "/../../../../var", paths.KubernetesLink},
		{paths.KubernetesLink + "/kubelet", "x", paths.KubernetesLink},
		{"/etc/nodebake", "-> ../../../outside", "/etc/nodebake"},
		{"/etc/systemd", "-> ../../../outside", "/etc/systemd"},
		{"/etc/systemd/system/kubelet.service", "x", "/etc/systemd/system/kubelet.service"},
		{"/etc/systemd/system/kubelet.service.d", "-> /var/outside", "/etc/systemd/system/kubelet.service.d"},
		{"/etc/systemd/system/kubelet.service.d/zz.conf", "x", "/etc/systemd/system/kubelet.service.d/zz.conf"},
		{"/etc/systemd/system/service.d/all.conf", "x", "/etc/systemd/system/service.d"},
		{"/etc/systemd/system.control/kubelet.service", "x", "/etc/systemd/system.control"},
		{"/etc/systemd/system-generators/g", "x", "/etc/systemd/system-generators"},
		{"/etc/systemd/system.conf.d/path.conf", "x", "/etc/systemd/system.conf.d"},
		{"/etc/tmpfiles.d/unit.conf", "x", "/etc/tmpfiles.d"},
		{"/etc/fstab", "x", "/etc/fstab"},
		{"/etc/dbus-1/system.d/services.conf", "x", "/etc/dbus-1"},
		{"/etc/repart.d/60-home.conf", "x", "/etc/repart.d"},
		{"/etc/ld.so.preload", "x", "/etc/ld.so.preload"},
	} {
		n := newNode(t)
		n.put(changes+strings.TrimPrefix(c.path, "/etc"), c.content)
		got := n.boot()
		if !slices.Equal(got, strings.Fields(c.discarded)) {
			t.Errorf("%s as %q: discarded %q, want %q", c.path, c.content, got, c.discarded)
		}
		kept := c.discarded == ""
		if n.has(changes+strings.TrimPrefix(c.path, "/etc")) != kept || n.has(sealed.DiscardedDir+c.path) == kept {
			t.Errorf("%s as %q is in the wrong place", c.path, c.content)
		}
		if again := n.boot(); again != nil || !n.has("/var/outside/kept") {
			t.Errorf("%s as %q: the next boot discards %q, or a link was followed", c.path, c.content, again)
		}
	}
}

func TestLinksOnTheStatePartitionAreNotFollowed(t *testing.T) {
	for _, link := range []string{sealed.ChangesDir, sealed.ChangesDir + "/etc", changes, sealed.DiscardedDir} {
		n := newNode(t)
		n.put(link, "-> "+n.dir+"/var/outside")
		if link == sealed.DiscardedDir {
			n.put(changes+"/fstab", "x")
		}
		n.boot()
		outside, err := os.ReadDir(n.dir + "/var/outside")
		n.check(err)
		if info, err := os.Lstat(n.dir + link); err != nil || !info.IsDir() || len(outside) != 1 {
			t.Errorf("%s is %v, %v, and its target holds %v", link, info, err, outside)
		}
	}
}

func TestAFullDiskStillBoots(t *testing.T) {
	const inside = "NODEBAKE_TEST_IN_NAMESPACE"
	if os.Getenv(inside) == "" {
		cmd := exec.CommandContext(t.Context(), "unshare", "--map-root-user", "--mount", os.Args[0], "-test.run=^"+t.Name()+"$")
		cmd.Env = append(os.Environ(), inside+"=1")
		if out, err := cmd.CombinedOutput(); err != nil {
			t.Fatalf("%v\n%s", err, out)
		}
		return
	}
	n := newNode(t)
	n.check(syscall.Mount("state", n.dir+sealed.StateMount, "tmpfs", 0, "nr_inodes=20"))
	t.Cleanup(func() { n.check(syscall.Unmount(n.dir+sealed.StateMount, 0)) })
	n.boot()
	n.put(changes+"/fstab", "x")
	for i := 0; os.WriteFile(fmt.Sprint(n.dir, "/var/filler", i), nil, 0o644) == nil; {
		i++
	}
	var lost error
	_, _, err := sealedRoot{dir: n.dir, onDiscard: func(_ string, err error) { lost = err }}.prepareOverlay("/etc")
	if err != nil || n.has(changes+"/fstab") || !errors.Is(lost, syscall.ENOSPC) {
		t.Errorf("got %v and %v, want fstab deleted for lack of room", err, lost)
	}
}

func TestUpperDirectoryHasTheModeOfTheLower(t *testing.T) {
	n := newNode(t)
	n.check(os.Chmod(n.dir+"/etc", 0o751))
	// This is left by a boot that lost power.
	n.check(os.MkdirAll(n.dir+changes+".new", 0o700))
	n.boot()
	if n.has(changes + ".new") {
		t.Error("the unfinished directory is still there")
	}
	if info, err := os.Stat(n.dir + changes); err != nil || info.Mode().Perm() != 0o751 {
		t.Errorf("got %v, %v", info, err)
	}
}
