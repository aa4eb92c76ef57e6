package agent

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/pelletier/go-toml/v2"
	"go.yaml.in/yaml/v4"

	"github.com/nodebake/nodebake/internal/spec/containerd"
	"github.com/nodebake/nodebake/internal/texttest"
	"github.com/nodebake/nodebake/internal/yamldoc"
	"github.com/nodebake/nodebake/manifests"
)

// readEnvFile asks sh, whose rules for double quotes systemd.exec(5) adopts.
func readEnvFile(t *testing.T, file, variable string) string {
	t.Helper()
	out, err := exec.CommandContext(t.Context(), "sh", "-c", `. "$0" && printf %s "$`+variable+`"`, file).Output()
	must(t, err)
	return string(out)
}

// splitAsSystemd has systemd split words that each start with NAME=, by giving them as a unit's Environment.
func splitAsSystemd(t *testing.T, words string) (split []string) {
	t.Helper()
	unit := filepath.Join(t.TempDir(), "a.service")
	text := "[Unit]\nDefaultDependencies=no\n[Service]\nExecStart=/bin/true\nEnvironment=" + strings.ReplaceAll(words, "%", "%%") + "\n"
	must(t, os.WriteFile(unit, []byte(text), 0o644))
	cmd := exec.CommandContext(t.Context(), "systemd-analyze", "verify", "--man=no", unit)
	cmd.Env = []string{"SYSTEMD_LOG_LEVEL=debug", "SYSTEMD_UNIT_PATH=" + filepath.Dir(unit)}
	out, err := cmd.Output()
	must(t, err)
	for line := range strings.SplitSeq(string(out), "\n") {
		if word, ok := strings.CutPrefix(strings.TrimLeft(line, "\t"), "Environment: "); ok {
			split = append(split, word)
		}
	}
	return split
}

func TestArgumentsReachAUnitAsTheyAre(t *testing.T) {
	var args []string
	for i, text := range texttest.Lines() {
		args = append(args, fmt.Sprintf("A%d=%s", i, text))
	}
	file := filepath.Join(t.TempDir(), "env")
	must(t, os.WriteFile(file, []byte("ARGS="+quoteArgs(args)+"\n"), 0o600))
	if got := splitAsSystemd(t, readEnvFile(t, file, "ARGS")); !slices.Equal(got, args) {
		t.Errorf("\n got %q\nwant %q", got, args)
	}
	for _, text := range []string{"a\x00", "a\xff", "a\uffff", "a\x1b"} {
		if err := checkEnvFile("f", quoteValue(text)); err == nil {
			t.Errorf("%q is accepted", text)
		}
	}
}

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

	if got := readEnvFile(t, m.files.Root+proxyEnvFile, "HTTPS_PROXY"); got != proxyURL {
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
