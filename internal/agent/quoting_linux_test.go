package agent

import (
	"encoding/json"
	"fmt"
	"slices"
	"testing"

	"github.com/pelletier/go-toml/v2"
	"go.yaml.in/yaml/v4"

	"github.com/nodebake/nodebake/internal/agent/host/hosttest"
	"github.com/nodebake/nodebake/internal/spec/containerd"
	"github.com/nodebake/nodebake/internal/texttest"
	"github.com/nodebake/nodebake/internal/yamldoc"
	"github.com/nodebake/nodebake/manifests"
)

func TestANodeConfigsTextStaysText(t *testing.T) {
	texts := texttest.Texts()
	const proxyURL = "http://u:$(id)%25!*@proxy.test:3128"
	config := manifests.NodeConfig{
		APIVersion: manifests.APIVersion, Kind: manifests.KindNode, Role: manifests.RoleStandalone,
		Proxy: manifests.Proxy{HTTPS: proxyURL},
	}
	headers, err := json.Marshal(object{"staticPodURLHeader": object{"a": texts}})
	must(t, err)
	config.Kubelet.Config = headers
	const mirror = "https://m.test/a$b;c=%22,(d)"
	for i, text := range texts {
		config.Registries = append(config.Registries, manifests.Registry{Host: fmt.Sprintf("r%d.test", i), Username: "u", Password: text, Mirrors: []string{mirror}})
		config.Files = append(config.Files, manifests.NodeFile{Path: fmt.Sprintf("/etc/a b/%d", i), Content: text})
	}
	data, err := yamldoc.JSON(config)
	must(t, err)
	m := newMachine(t)
	m.write(fwCfg, string(data))
	opts := m.options()
	opts.Host = m.files
	must(t, m.run(opts))
	read := func(name string) []byte {
		data, err := m.files.ReadFile(name)
		must(t, err)
		return data
	}

	if got := hosttest.ReadEnvFile(t, m.files.Root+proxyEnvFile, "HTTPS_PROXY"); got != proxyURL {
		t.Errorf("the proxy is %q", got)
	}
	var kubelet struct {
		Header struct{ A []string } `yaml:"staticPodURLHeader"`
	}
	must(t, yaml.Unmarshal(read(kubeletConfigFile), &kubelet))
	if !slices.Equal(kubelet.Header.A, texts) {
		t.Errorf("kubelet's configuration has %q", kubelet.Header.A)
	}
	var logins struct {
		Plugins map[string]struct {
			Registry struct {
				Configs map[string]struct{ Auth struct{ Password string } }
			}
		}
	}
	must(t, toml.Unmarshal(read(containerd.LoginsPath), &logins))
	for i, r := range config.Registries {
		var hosts struct{ Host map[string]object }
		must(t, toml.Unmarshal(read(containerd.HostsDir+"/"+r.Host+"/hosts.toml"), &hosts))
		password, file := logins.Plugins["io.containerd.grpc.v1.cri"].Registry.Configs[r.Host].Auth.Password, string(read(config.Files[i].Path))
		if password != texts[i] || file != texts[i] || len(hosts.Host) != 1 || hosts.Host[mirror] == nil {
			t.Errorf("%q became the password %q and the file %q, with the mirrors %v", texts[i], password, file, hosts.Host)
		}
	}
}
