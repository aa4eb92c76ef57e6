//go:build e2e && slow && linux

package kubevirt_test

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"testing"

	"go.yaml.in/yaml/v4"
	"golang.org/x/crypto/ssh"

	"github.com/nodebake/nodebake/ci/internal/harness"
	"github.com/nodebake/nodebake/internal/build/vm"
)

const machineName = "demo-workers-x7k2p"

// objects are as in CAPK's stock template, whose workers set nothing. The file stands in for a pod network.
const objects = `kind: KubeadmControlPlane
spec: {version: v` + harness.Kubernetes + `}
---
kind: KubeadmConfigTemplate
spec:
  template:
    spec:
      files:
        - path: /etc/cni/net.d/10-bridge.conflist
          content: |
            {"cniVersion": "1.0.0", "name": "bridge", "plugins": [{"type": "bridge", "ipam": {"type": "host-local", "subnet": "10.244.0.0/24"}}]}
`

// capkUserData is a worker's user data from Cluster API's generator. As CAPK does, it parses that, adds a user and writes it anew.
func capkUserData(t *testing.T, cluster *harness.Cluster, key ssh.PublicKey) string {
	t.Helper()
	var generated struct{ Worker string }
	r := filter(t, objects, "clusterapi", "generate", cluster.Endpoint(), harness.Token)
	if err := json.Unmarshal([]byte(r.Stdout), &generated); err != nil {
		t.Fatal(r)
	}
	// The generator makes a CA of its own.
	worker := regexp.MustCompile(`sha256:[0-9a-f]{64}`).ReplaceAllString(generated.Worker, cluster.CAHash)

	const user = "users:\n- name: capk\n  gecos: CAPK User\n  sudo: ALL=(ALL) NOPASSWD:ALL\n  groups: users, admin\n  ssh_authorized_keys:\n  - %s"
	var document, users yaml.Node
	must(t, yaml.Unmarshal([]byte(worker), &document))
	must(t, yaml.Unmarshal(fmt.Appendf(nil, user, ssh.MarshalAuthorizedKey(key)), &users))
	document.Content[0].Content = append(document.Content[0].Content, users.Content[0].Content...)
	text, err := yaml.Marshal(&document)
	must(t, err)
	return string(text)
}

func TestAPushedImageJoinsAsCAPKStartsIt(t *testing.T) {
	_, archive := stockWorker(t)
	disk := pullDisk(t, push(t, archive, serveRegistry(t, "127.0.0.1", "", "")+"/nodes", "--root-size", "20").ID)
	nodebake(t, "verify", disk)

	private, err := ecdsa.GenerateKey(elliptic.P384(), rand.Reader)
	must(t, err)
	signer, err := ssh.NewSignerFromKey(private)
	must(t, err)
	cluster := harness.StartKubeadmCluster(t, "")
	userData, file := capkUserData(t, cluster, signer.PublicKey()), filepath.Join(t.TempDir(), "user-data")
	must(t, os.WriteFile(file, []byte(userData), 0o600))
	t.Log(nodebake(t, "validate", file))

	drive := harness.ConfigDrive(t, map[string]string{
		"user_data":      userData,
		"meta_data.json": fmt.Sprintf(`{"instance_id": "%[1]s.default", "hostname": %[1]q, "uuid": "5d307ca9-b3ef-428c-8861-06e72d69f223"}`, machineName),
	})
	sshAddress := "127.0.0.1:" + harness.FreePorts(t, 1)[0]
	g := harness.Boot(t, vm.Config{
		Disks:    []vm.Disk{{Image: disk, Format: "qcow2"}, {Image: drive}},
		SMBIOS:   []string{"type=1,manufacturer=KubeVirt,product=None,family=KubeVirt"},
		Forwards: []string{"tcp:" + sshAddress + "-:22"},
	})
	t.Log("\n" + g.Sh(t, "nodebake-agent status --wait"))
	cluster.AwaitReady(t, machineName, g)
	if id := cluster.Kubectl(t, "get", "node", machineName, "--output=jsonpath={.spec.providerID}"); id != "" {
		t.Errorf("CAPK cannot replace the provider ID %s", id)
	}
	g.Sh(t, "test $(df --output=avail --block-size=1G /var/lib/containerd | tail -n 1) -ge 16")

	g.AwaitUnits(t)
	client, err := ssh.Dial("tcp", sshAddress, &ssh.ClientConfig{
		User: "capk", Auth: []ssh.AuthMethod{ssh.PublicKeys(signer)}, HostKeyCallback: ssh.InsecureIgnoreHostKey(),
	})
	must(t, err)
	defer client.Close()
	for command, want := range map[string]string{
		"cat /run/cluster-api/bootstrap-success.complete": "success\n",
		"id -Gn; sudo -n id -un":                          "capk users admin\nroot\n",
	} {
		session, err := client.NewSession()
		must(t, err)
		if got, err := session.Output(command); string(got) != want || err != nil {
			t.Errorf("%s printed %q, want %q: %v", command, got, want, err)
		}
	}
}
