//go:build e2e && slow && linux

package cluster_test

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/nodebake/nodebake/ci/internal/harness"
	"github.com/nodebake/nodebake/internal/testenv"
)

// TestJoinGuide runs the guide's own node config and QEMU commands.
func TestJoinGuide(t *testing.T) {
	guide, err := os.ReadFile(testenv.Path(t, "docs/guides/join-a-cluster.md"))
	if err != nil {
		t.Fatal(err)
	}
	block := func(start string) string {
		t.Helper()
		found := regexp.MustCompile("(?s)```\\w+\n(" + start + ".*?)```").FindSubmatch(guide)
		if found == nil {
			t.Fatalf("the guide has no code that starts with %q", start)
		}
		return string(found[1])
	}
	image, cluster := harness.Build(t, harness.Stock(t, "worker")), harness.StartKubeadmCluster(t, "")
	dir := t.TempDir()
	testenv.Output(t, "ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", dir+"/key")
	key := strings.TrimSpace(testenv.Output(t, "cat", dir+"/key.pub"))
	r := nodeConfig(t, cluster, []byte(strings.Replace(block("apiVersion"), "ssh-ed25519 AAAA... ops@example.com", key, 1)))
	t.Log(r.Stderr)
	if err := os.WriteFile(dir+"/node.yaml", []byte(r.Stdout), 0o600); err != nil {
		t.Fatal(err)
	}
	if err := os.Symlink(filepath.Dir(image.Raw), dir+"/out"); err != nil {
		t.Fatal(err)
	}
	// A host may have a /dev/kvm that cannot run a guest.
	boot := strings.NewReplacer("qemu-system", "exec qemu-system", "accel=kvm:tcg", "accel=tcg").Replace(block("qemu-img create"))
	harness.Serve(t, "sh", "-ec", "cd "+dir+"\n"+boot)

	var status string
	harness.Eventually(t, "the agent, over SSH", func() error {
		out, err := testenv.Command(t.Context(), "ssh", "-F", "none", "-i", dir+"/key", "-o", "BatchMode=yes", "-o", "ConnectTimeout=30",
			"-o", "StrictHostKeyChecking=no", "-o", "UserKnownHostsFile=/dev/null",
			"-p", "2222", "ops@127.0.0.1", "nodebake-agent status --wait").Output()
		status = string(out)
		return err
	})
	t.Log("\n" + status)
	wantIn(t, status, "Provisioning: succeeded")
	wantIn(t, cluster.Kubectl(t, "get", "nodes", "--selector=pool=general", "--output=name"), "node/")
}
