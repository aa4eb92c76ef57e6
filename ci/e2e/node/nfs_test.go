//go:build e2e && slow

package node_test

import (
	"crypto/rand"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"testing"

	"github.com/nodebake/nodebake/ci/internal/harness"
	"github.com/nodebake/nodebake/internal/build/vm"
)

// ganeshaFormat exports a directory in memory, which takes no privilege on the host.
// With NFS 4.2, Ganesha 4.3 serves such files as zeros.
const ganeshaFormat = `NFS_CORE_PARAM { Protocols = 4; Enable_UDP = false; Enable_NLM = false; Enable_RQUOTA = false; }
NFSv4 { Minor_Versions = 0, 1; Graceless = true; RecoveryRoot = %q; Only_Numeric_Owners = true; }
NFS_KRB5 { Active_krb5 = false; }
MEM { Inode_Size = 4096; }
EXPORT {
	Export_Id = 1; Path = /share; Pseudo = /share; Protocols = 4;
	Access_Type = RW; Squash = No_Root_Squash; SecType = sys;
	FSAL { Name = MEM; }
}
`

func serveNFS(t *testing.T) {
	t.Helper()
	dir := t.TempDir()
	config := filepath.Join(dir, "ganesha.conf")
	if err := os.WriteFile(config, fmt.Appendf(nil, ganeshaFormat, dir), 0o644); err != nil {
		t.Fatal(err)
	}
	// With a /run of its own, it cannot register with the host's rpcbind or D-Bus.
	harness.Serve(t, "unshare", "--mount", "sh", "-c", `mount -t tmpfs tmpfs /run && exec ganesha.nfsd "$@"`, "sh",
		"-F", "-L", "STDERR", "-f", config, "-p", filepath.Join(dir, "pid"))
	harness.Eventually(t, "the NFS server", func() error {
		conn, err := net.Dial("tcp", "127.0.0.1:2049")
		if err == nil {
			return conn.Close()
		}
		if t.Failed() {
			t.FailNow()
		}
		return err
	})
}

func (n labNode) checkNFS(t *testing.T) {
	n.Expect(t, "find /usr/sbin /usr/bin /usr/local -name 'mount.nfs*'", "")
	// For NFS 3's locks the mounter starts these two, which the server here is too new to ask for.
	n.Expect(t, `root=/usr/lib/nodebake/mounter/rootfs
		chroot $root /sbin/rpcbind -w && chroot $root start-statd </dev/null &>/dev/null
		chroot $root rpcinfo -t localhost status; pkill -x 'rpcbind|rpc.statd'`, "program 100024 version 1 ready and waiting")
	serveNFS(t)
	secret := rand.Text()
	pod := harness.Pod{Node: n.name, Volume: "nfs: {server: " + vm.HostAddress + ", path: /share}"}
	pod.Script = "echo " + secret + " >/volume/file"
	n.cluster.RunPod(t, pod)
	pod.Script = "grep ' /volume ' /proc/mounts | cut -d' ' -f3; cat /volume/file"
	if got, want := n.cluster.RunPod(t, pod), "nfs4\n"+secret; got != want {
		t.Errorf("a second pod read %q, want %q", got, want)
	}
	harness.Eventually(t, "kubelet to unmount the volumes, in the mounter's root too", func() error {
		if r := n.Try(t, "grep ' nfs4 ' /proc/mounts"); r.Output != "" {
			return fmt.Errorf("still mounted: %s", r.Output)
		}
		return nil
	})
}
