package agent

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/nodebake/nodebake/internal/agent/host/hosttest"
	"github.com/nodebake/nodebake/internal/retry"
	"github.com/nodebake/nodebake/internal/yamldoc"

	"github.com/nodebake/nodebake/internal/agent/host"
	"github.com/nodebake/nodebake/internal/agent/status"
	"github.com/nodebake/nodebake/internal/spec/paths"
	"github.com/nodebake/nodebake/manifests"
)

const (
	fwCfg      = "/sys/firmware/qemu_fw_cfg/by_name/opt/nodebake/config/raw"
	bootIDFile = "/proc/sys/kernel/random/boot_id"
	header     = "apiVersion: nodebake/v1\nkind: Node\n"
	worker     = header + "cluster: {server: \"$SERVER\", ca: $CA, token: $TOKEN}\n"
)

// machine is a booted image: a folder, and a host.System that records what is
// asked of it and refuses what Linux or systemd would.
type machine struct {
	t       *testing.T
	files   *host.Host
	cluster *fakeCluster

	calls   []string
	mounted map[string]bool
	nics    func() []host.Interface
	volume  map[string][]byte
	// settle is udev catching up, and kubelet what kubelet does once it is started.
	settle, kubelet func()
	restarts        int
	journal         string
	networkdErr     error

	// programs answers for more programs, by name or by name and first argument.
	programs map[string]func(host.Command) error

	// output is all that the agent has printed.
	output bytes.Buffer
}

func newMachine(t *testing.T) *machine {
	m := &machine{t: t, files: &host.Host{Root: t.TempDir()}, cluster: newCluster(t), mounted: map[string]bool{}, programs: map[string]func(host.Command) error{}, settle: func() {}}
	m.nics = func() []host.Interface { return []host.Interface{nic(2, "eth0", "fe80::1", "10.0.2.15")} }
	m.kubelet = m.joinAsKubeletDoes
	must(t, os.CopyFS(m.files.Root, os.DirFS("../../layers/kubernetes.d")))
	m.bake()
	for _, version := range []string{"1.34.3", "1.33.4", "1.33.10"} {
		m.write(paths.KubernetesDir+"/"+version+"/kubelet", "")
	}
	must(t, m.files.Symlink(paths.KubernetesDir+"/1.34.3", paths.KubernetesLink))
	for _, dir := range []string{"/var/lib/kubelet", "/var/lib/nfs", "/proc", "/dev", "/run", "/tmp"} {
		must(t, m.files.MkdirAll(paths.MounterRoot+dir))
	}
	m.write(paths.MounterRoot+"/etc/resolv.conf", "")
	m.write("/etc/hosts", "127.0.0.1\tlocalhost\n")
	m.write("/etc/machine-id", "0123456789abcdef0123456789abcdef\n")
	must(t, m.files.Symlink("../run/systemd/resolve/stub-resolv.conf", "/etc/resolv.conf"))
	m.boot("boot-1")
	return m
}

func (m *machine) bake(components ...manifests.Component) {
	m.write(manifests.ManifestPath, string(indentJSON(manifests.Manifest{
		APIVersion: manifests.APIVersion, Kind: manifests.KindManifest,
		Kubernetes: []string{"1.34.3", "1.33.10", "1.33.4"}, Components: components,
	})))
}

// boot leaves the machine as systemd hands it to the agent.
func (m *machine) boot(id string) {
	m.remove("/run")
	m.calls, m.mounted = nil, map[string]bool{}
	must(m.t, m.files.MkdirAll("/dev"))
	m.write(bootIDFile, id+"\n")
	m.write("/run/systemd/resolve/stub-resolv.conf", "nameserver 127.0.0.53\n")
	m.write(resolvedUpstream, "nameserver 10.0.2.3\n")
}

func (m *machine) write(name, content string) {
	real := filepath.Join(m.files.Root, name)
	must(m.t, os.MkdirAll(filepath.Dir(real), 0o755))
	must(m.t, os.WriteFile(real, []byte(content), 0o644))
}

func (m *machine) remove(name string) { must(m.t, os.RemoveAll(filepath.Join(m.files.Root, name))) }

// configure hands the machine a node config through fw_cfg.
func (m *machine) configure(config string) { m.write(fwCfg, m.cluster.expand(config)) }

func (m *machine) options() Options {
	return Options{
		Host:    &host.Host{Root: m.files.Root, System: m},
		Log:     slog.New(slog.NewTextHandler(&m.output, nil)),
		Console: &m.output,
	}
}

// quick shortens the waits. These tests talk to real sockets, so testing/synctest cannot advance their clock.
var quick = timing{
	poll:    retry.Poller{Interval: 2 * time.Millisecond, Timeout: 20 * time.Millisecond},
	backoff: retry.Backoff{Initial: time.Millisecond, Max: 20 * time.Millisecond},
}

// killedAfter returns the first n steps, and then one that fails as if the agent had been killed.
func killedAfter(n int) []step {
	kill := step{"kill", provision | restore, always, func(*run, context.Context) error { return errors.New("killed") }}
	return append(slices.Clone(steps[:n]), kill)
}

// stepsThrough returns how many steps there are up to and including the named one.
func stepsThrough(name string) int {
	return slices.IndexFunc(steps, func(s step) bool { return s.name == name }) + 1
}

func (m *machine) run(opts Options) error { return runSteps(m.t.Context(), opts, quick, steps) }

func (m *machine) provision() {
	m.t.Helper()
	must(m.t, m.run(m.options()))
}

func (m *machine) status() *status.Status {
	s, err := ReadStatus(m.files)
	must(m.t, err)
	return s
}

func (m *machine) joinAsKubeletDoes() {
	_, flags, _ := strings.Cut(m.files.Text(kubeletEnv), "--hostname-override=")
	name, _, _ := strings.Cut(flags, " ")
	if strings.Contains(m.files.Text(bootstrapKubeconfig), testToken) && !m.files.Exists(kubeletCert) {
		must(m.t, m.files.WriteFile(kubeletCert, m.cluster.issue(name), 0o600))
	}
	m.cluster.register(name, m.files.BootID())
}

func (m *machine) Run(_ context.Context, argv ...string) (string, error) {
	command := strings.Join(argv, " ")
	m.calls = append(m.calls, command)
	switch command {
	case "modprobe qemu_fw_cfg":
		return "", errors.New("no such device")
	case "systemctl start --no-block nodebake-cleanup.service":
	case "systemctl try-restart systemd-resolved.service":
	case reloadNetworkd:
		return "", m.networkdErr
	case "udevadm settle --timeout=60":
		m.settle()
	case "systemctl restart kubelet.service", "systemctl start kubelet.service":
		for _, needed := range []string{kubeletEnv, kubeletConfigFile, podResolvConf, paths.KubernetesLink + "/kubelet"} {
			if !m.files.Exists(needed) {
				m.t.Errorf("kubelet was started without %s", needed)
			}
		}
		m.kubelet()
	case "systemctl show --property=NRestarts --value kubelet.service":
		return fmt.Sprintln(m.restarts), nil
	case "journalctl --boot --identifier=kubelet --lines=200 --output=cat --no-pager":
		return m.journal, nil
	default:
		var out strings.Builder
		err := m.program(host.Command{Argv: argv, Stdout: &out, Stderr: io.Discard})
		return out.String(), err
	}
	return "", nil
}

func (m *machine) Exec(_ context.Context, c host.Command) error {
	m.calls = append(m.calls, strings.Join(c.Argv, " "))
	return m.program(c)
}

func (m *machine) program(c host.Command) error {
	if program := m.programs[c.Argv[0]]; program != nil {
		return program(c)
	}
	if len(c.Argv) > 1 {
		if program := m.programs[c.Argv[0]+" "+c.Argv[1]]; program != nil {
			return program(c)
		}
	}
	m.t.Errorf("unexpected command: %s", c.Argv)
	return nil
}

func (m *machine) Mount(mount host.Mount) error {
	if !m.files.Exists(mount.Target) || mount.Type == "" && !m.files.Exists(mount.Source) {
		return fmt.Errorf("mount %s: %w", mount, fs.ErrNotExist)
	}
	if !m.mounted[mount.Target] {
		m.mounted[mount.Target] = true
		m.calls = append(m.calls, "mount "+mount.String())
	}
	return nil
}

func (m *machine) ReadVolume(device string, _ ...string) (map[string][]byte, error) {
	m.calls = append(m.calls, "read "+device)
	if !m.files.Exists(device) || m.volume == nil {
		return nil, errors.New("invalid argument")
	}
	return m.volume, nil
}

func (m *machine) SetHostname(name string) error {
	if len(name) > 64 {
		return errors.New("invalid argument")
	}
	m.calls = append(m.calls, "hostname "+name)
	return nil
}

func (m *machine) Interfaces() ([]host.Interface, error) { return m.nics(), nil }

// snapshot describes every file and link by its path.
func (m *machine) snapshot() map[string]string {
	found := map[string]string{}
	must(m.t, filepath.WalkDir(m.files.Root, func(real string, d fs.DirEntry, err error) error {
		if err != nil || d.IsDir() {
			return err
		}
		name := strings.TrimPrefix(real, m.files.Root)
		if target, err := os.Readlink(real); err == nil {
			found[name] = "-> " + target + "\n"
			return nil
		}
		info, err := d.Info()
		if err != nil {
			return err
		}
		data, err := os.ReadFile(real)
		found[name] = fmt.Sprintf("%v\n%s", info.Mode(), m.cluster.abbreviate(string(data)))
		return err
	}))
	// These differ from run to run.
	delete(found, paths.Status)
	delete(found, kubeletCert)
	return found
}

func stepNamed(t *testing.T, s *status.Status, name string) status.Step {
	t.Helper()
	i := slices.IndexFunc(s.Steps, func(step status.Step) bool { return step.Name == name })
	if i < 0 {
		t.Fatalf("the step %s did not run: %+v", name, s.Steps)
	}
	return s.Steps[i]
}

var (
	must, wantIn = hosttest.Must, hosttest.WantIn
	nic          = hosttest.NIC
)

type object = map[string]any

func indentJSON(v any) []byte {
	data, err := yamldoc.JSON(v)
	if err != nil {
		panic(err)
	}
	return data
}
