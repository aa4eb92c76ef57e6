package joinconfig

import (
	"crypto/ed25519"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"math/big"
	"os/exec"
	"reflect"
	"regexp"
	"strings"
	"testing"

	"github.com/nodebake/nodebake/internal/texttest"
	"github.com/nodebake/nodebake/manifests"
)

func testCluster(t *testing.T) manifests.Cluster {
	key := ed25519.NewKeyFromSeed(make([]byte, ed25519.SeedSize))
	template := &x509.Certificate{SerialNumber: big.NewInt(1)}
	der, err := x509.CreateCertificate(nil, template, template, key.Public(), key)
	if err != nil {
		t.Fatal(err)
	}
	return manifests.Cluster{Server: "https://api.test", Token: "123456.0123456789012345", CA: string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der}))}
}

// The base is parsed, edited, written as YAML and wrapped in a script. None of that may change a value.
func TestABasesTextStaysText(t *testing.T) {
	bases := []string{
		"files:\n- &a {path: /a, content: a, mode: 0600}\n- {<<: *a, path: /b}",
		"node: {labels: {a: 1.30, b: no, c: \"\"}}\nkubernetes: {version: 1.30}",
		"kubelet: {config: {maxPods: null, memoryThrottlingFactor: 0.50, clusterDNS: ['1'], failSwapOn: on}}\nusers:\nproxy: ~",
		"node: {name: &r standalone}\nfiles: [{path: /a, content: *r}]\nrole: *r",
		"role: &r standalone\nnode: {name: *r}",
		"role: standalone\nhooks: {beforeKubelet: &a [b], afterKubelet: *a} # a comment",
		"<<: {node: {name: a}, role: standalone}",
	}
	for _, style := range []string{"|", "|+", "|2-", ">", ">+", ">2"} {
		for _, body := range []string{"a\n      b\n    c\n\n    d \n\n", "a\n    \tb\n", "\n\n    a\n", "$a `b` \\\n    NODE_CONFIG\n    # c\n"} {
			bases = append(bases, "files:\n- path: /a\n  content: "+style+"\n    "+body+"node: {name: a}")
		}
	}
	for _, text := range texttest.Texts() {
		bases = append(bases, fmt.Sprintf("files: [{path: /a, content: %+q}]", text))
	}
	cluster := testCluster(t)
	for _, text := range bases {
		alone := text
		if !strings.Contains(text, "role:") {
			alone = "role: standalone\n" + text
		}
		want, err := manifests.ParseNodeConfig("base", []byte(alone))
		if err != nil {
			t.Fatal(err)
		}
		want.Role, want.Cluster = manifests.RoleWorker, cluster
		b, err := parseBase("base", []byte(text))
		if err != nil {
			t.Fatal(err)
		}
		config, written, err := b.complete(manifests.RoleWorker, cluster)
		if err != nil || !reflect.DeepEqual(config, want) {
			t.Errorf("%s\nbecame\n%s\n%v", text, written, err)
			continue
		}
		script, err := userData(config, written, Download{})
		if err != nil {
			t.Fatal(err)
		}
		// Only the here-document: the rest of the script changes the machine.
		document := regexp.MustCompile(`(?s)<<'NODE_CONFIG.*?\n\n# retry COMMAND`).Find(script)
		if out, err := exec.CommandContext(t.Context(), "sh", "-c", "cat "+string(document)).Output(); err != nil || string(out) != string(written) {
			t.Errorf("sh reads\n%s\nas\n%s\n%v", written, out, err)
		}
	}
}
