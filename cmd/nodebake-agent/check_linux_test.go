package main

import (
	"bytes"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/nodebake/nodebake/internal/agent/cleanup"
	"github.com/nodebake/nodebake/internal/agent/host"
	"github.com/nodebake/nodebake/internal/spec/mtree"
	"github.com/nodebake/nodebake/internal/spec/paths"
	"github.com/nodebake/nodebake/manifests"
)

// testNode is a directory with a few files of a node, and their list.
type testNode struct {
	t *testing.T
	*host.Host
}

const snapshots = "var/lib/containerd/io.containerd.snapshotter.v1.overlayfs/snapshots"

func (n testNode) sh(script string) string {
	n.t.Helper()
	cmd := exec.CommandContext(n.t.Context(), "bash", "-euc", "umask 022; S="+snapshots+"\n"+script)
	cmd.Dir = n.Root
	out, err := cmd.CombinedOutput()
	if err != nil {
		n.t.Fatalf("%v\n%s", err, out)
	}
	return string(out)
}

func newTestNode(t *testing.T) testNode {
	n := testNode{t, &host.Host{Root: t.TempDir()}}
	n.sh(`mkdir -p etc/systemd usr/{bin,share/nodebake,lib/old/deep} opt/cni/bin var/log $S/{1,2}/fs
		for f in etc/{passwd,hosts,motd} usr/bin/{kubelet,ls,cat} usr/lib/old/deep/f var/log/a $S/{1,2}/fs/app; do echo one >$f; done
		ln -s usr/bin bin; touch .` + manifests.ManifestPath + " ." + paths.FileList)
	var list bytes.Buffer
	w := mtree.NewWriter(&list)
	must(t, filepath.Walk(n.Root, func(real string, info fs.FileInfo, err error) error {
		e := mtree.Entry{
			Path: filepath.Join("/", real[len(n.Root):]), Type: mtree.File, Mode: uint32(info.Mode().Perm()),
			UID: uint32(os.Getuid()), GID: uint32(os.Getgid()),
		}
		e.Target, _ = os.Readlink(real)
		switch {
		case e.Target != "":
			e.Type = mtree.Symlink
		case info.IsDir():
			e.Type = mtree.Dir
		case info.Size() > 0:
			e.Size, e.SHA256 = info.Size(), fmt.Sprintf("%x", sha256.Sum256([]byte("one\n")))
		}
		w.Add(&e)
		return err
	}))
	must(t, w.Flush())
	must(t, n.WriteFile(paths.FileList, list.Bytes(), 0o644))
	n.writeManifest(manifests.Manifest{
		Components: []manifests.Component{{Name: "kubelet", Path: "/bin/kubelet"}},
		FileList:   &manifests.FileList{Path: paths.FileList, SHA256: fmt.Sprintf("%x", sha256.Sum256(list.Bytes()))},
	})
	return n
}

func (n testNode) writeManifest(m manifests.Manifest) {
	m.APIVersion, m.Kind, m.Name = manifests.APIVersion, manifests.KindManifest, "small"
	document, err := m.Marshal()
	must(n.t, err)
	must(n.t, n.WriteFile(manifests.ManifestPath, document, 0o644))
}

// provision runs a script, and then the clean-up, which records the baseline.
func (n testNode) provision(script string) {
	n.sh(script)
	must(n.t, n.WriteFile(paths.StateDir+"/cleanup.json", []byte(`{"paths": ["/usr/lib/old"]}`), 0o644))
	must(n.t, cleanup.Run(n.t.Context(), n.Host))
}

// check requires an exit code, and that the output start with want.
func (n testNode) check(code int, want string, flags ...string) string {
	n.t.Helper()
	var out strings.Builder
	got := execute(n.t.Context(), append([]string{"check", "--root", n.Root}, flags...), &out, &out)
	if got != code || !strings.HasPrefix(out.String(), want) {
		n.t.Errorf("check %q gave %d and\n%s\nwant %d and\n%s", flags, got, &out, code, want)
	}
	return out.String()
}

func TestCheckTellsDriftFromProvisioningAndState(t *testing.T) {
	n := newTestNode(t)
	n.check(0, "The agent has not finished provisioning")
	n.provision("echo two >etc/passwd; echo two >etc/motd; echo unit >etc/systemd/own; echo x >etc/also; rm usr/bin/cat")
	n.sh(`echo two >etc/hosts; echo two >var/log/a; mkdir -p usr/empty data $S/3/fs; touch opt/cni/bin/calico data/f $S/3/fs/f; rm -r $S/2`)
	n.check(0, "No drift in")
	n.check(0, "provisioning: added    /etc/also\nprovisioning: changed  /etc/motd: content\n", "--all")

	n.sh(`echo two >usr/bin/kubelet; chmod 4755 usr/bin/ls; touch usr/bin/cat etc/systemd/$'new\nunit' $S/1/fs/added; ln -sfn usr bin
		echo one >etc/passwd; echo evil >etc/systemd/own; rm etc/also etc/motd $S/1/fs/app; mkfifo usr/pipe`)
	const state = "find . -printf '%p %C@ %s\n' | sort"
	before := n.sh(state)
	for _, flags := range [][]string{nil, {"--quick"}} {
		n.check(179, `changed  /bin: target "usr", not "usr/bin"
missing  /etc/also
missing  /etc/motd
changed  /etc/passwd: content
added    "/etc/systemd/new\nunit"
changed  /etc/systemd/own: content
added    /usr/bin/cat
changed  /usr/bin/kubelet: content
changed  /usr/bin/ls: mode 4755, not 0644
added    /usr/pipe
added    /`+snapshots+`/1/fs/added
missing  /`+snapshots+`/1/fs/app
Drift in 12 of`, flags...)
	}
	if n.sh(state) != before {
		t.Error("check has changed something")
	}

	n.sh("mkdir etc/nodebake; printf '/etc\n/var\n' >etc/nodebake/check-ignore")
	var report checkReport
	out := n.check(179, "{", "--json", "--ignore", "/usr/bin/[cl]*", "--ignore", "/usr/pipe", "--ignore", "/bin")
	must(t, json.Unmarshal([]byte(out), &report))
	if want := (checkChange{"/usr/bin/kubelet", "changed", "content"}); report.OK || len(report.Drift) != 1 || report.Drift[0] != want {
		t.Errorf("got %+v", report)
	}
}

func TestChangedBinaryIsDriftEvenFromProvisioning(t *testing.T) {
	n := newTestNode(t)
	n.provision("echo two >usr/bin/kubelet")
	n.check(179, "changed  /usr/bin/kubelet: content\nDrift in 1 of")
}

func TestCheckSaysWhyItCannot(t *testing.T) {
	n := newTestNode(t)
	n.check(2, "nodebake-agent: invalid value", "--ignore", "etc")
	n.sh("echo x >>." + paths.FileList)
	n.check(186, "nodebake-agent: the image's list of files")
	n.writeManifest(manifests.Manifest{})
	n.check(162, "nodebake-agent: this image is from before")
	n.writeManifest(manifests.Manifest{Bundle: "00"})
	n.check(162, "nodebake-agent: this machine was made from a bundle")
}
