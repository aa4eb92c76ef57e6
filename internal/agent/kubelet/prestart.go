package kubelet

import (
	"cmp"
	"encoding/json"
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/nodebake/nodebake/internal/agent/fault"
	"github.com/nodebake/nodebake/internal/agent/host"
	"github.com/nodebake/nodebake/internal/agent/systemd"
	"github.com/nodebake/nodebake/internal/spec/paths"
	"github.com/nodebake/nodebake/manifests"
)

const (
	// runtimeDir is the unit's RuntimeDirectory, which systemd recreates for each start.
	runtimeDir = paths.RunDir + "/kubelet"
	// startEnvFile replaces the flags in EnvFile for one start.
	startEnvFile = runtimeDir + "/flags.env"
	// startDropIns is the --config-dir of one start. kubelet takes only one, so it links to the files of any other.
	startDropIns = runtimeDir + "/conf.d"
)

// PreStart adjusts the agent's flags for one start of kubelet, and adds the defaults for what nobody has set. It runs in the
// environment of kubelet's unit, the only place that shows which flags kubeadm and the administrator have set.
// It calls prepare if no run of the agent has written flags in this boot: kubeadm was run by hand, or by cloud-init.
func PreStart(h *host.Host, getenv func(string) string, prepare func() (Node, error)) error {
	if !h.Exists(runtimeDir) {
		return fault.New(fault.Usage, "%s is missing: only kubelet.service runs this command", runtimeDir).
			WithHint(`run "systemctl restart kubelet"`)
	}
	variable := func(name string) commandLine { return systemd.SplitArgs(getenv(name)) }
	offered := variable("KUBELET_NODEBAKE_ARGS")
	if !h.Exists(EnvFile) {
		node, err := prepare()
		if err != nil {
			return err
		}
		if err := WriteDefaultFlags(h, node); err != nil {
			return err
		}
		offered = defaultFlags(h, node)
	}

	before := slices.Concat(variable("KUBELET_KUBECONFIG_ARGS"), variable("KUBELET_CONFIG_ARGS"), variable("KUBELET_KUBEADM_ARGS"))
	after := variable("KUBELET_EXTRA_ARGS")
	flags := offered
	if h.Exists(KubeadmFlagsFile) {
		flags = offered.withoutOverridden(slices.Concat(before, after))
	}
	all := slices.Concat(before, flags, after)
	given := readGiven(h, all)
	if err := given.writeServingCert(h); err != nil {
		return err
	}
	settings, more := given.complete(measure(h, cmp.Or(all.value("--root-dir"), paths.KubeletDir)), imageName(h))
	if err := writeDropIns(h, all.value("--config-dir"), settings); err != nil {
		return err
	}
	configDir := commandLine{"--config-dir=" + startDropIns}
	flags = slices.DeleteFunc(flags, func(flag string) bool { return strings.HasPrefix(flag, "--config-dir=") })
	// Without this variable, 1.29 refuses --config-dir.
	env := "KUBELET_CONFIG_DROPIN_DIR_ALPHA=on\n" + flagsLine(slices.Concat(flags, more, configDir))
	if after.has("--config-dir") {
		env += "KUBELET_EXTRA_ARGS=" + systemd.QuoteArgs(slices.Concat(after, configDir)) + "\n"
	}
	return h.WriteFile(startEnvFile, []byte(env), 0o600)
}

// imageName returns "" if the manifest is unreadable, which is no reason to keep kubelet down.
func imageName(h *host.Host) string {
	var manifest struct{ Name string }
	_ = json.Unmarshal([]byte(h.Text(manifests.ManifestPath)), &manifest)
	return manifest.Name
}

// withoutOverridden returns c without the default flags that user overrides.
func (c commandLine) withoutOverridden(user commandLine) commandLine {
	return slices.DeleteFunc(slices.Clone(c), func(flag string) bool {
		name, _, joined := strings.Cut(flag, "=")
		if !joined || !slices.Contains(defaultFlagNames, name) {
			return false
		}
		// A cloud provider knows all the node's addresses, and would keep only this one.
		if name == "--node-ip" && user.value("--cloud-provider") != "" {
			return true
		}
		return user.has(name)
	})
}

// writeDropIns fills startDropIns with links to the files in dir, in their order, and then the defaults.
func writeDropIns(h *host.Host, dir string, d defaults) error {
	for i, file := range DropIns(h, dir) {
		if err := h.Symlink(path.Join("/", file), fmt.Sprintf("%s/%04d-%s", startDropIns, i, path.Base(file))); err != nil {
			return err
		}
	}
	return h.WriteJSON(startDropIns+"/defaults.conf", d, 0o644)
}

// DropIns lists the files that kubelet reads from --config-dir, in its order.
func DropIns(h *host.Host, dir string) []string {
	if dir == "" {
		return nil
	}
	var files []string
	for _, base := range h.Names(dir) {
		switch name := path.Join(dir, base); {
		case h.IsDir(name):
			files = append(files, DropIns(h, name)...)
		case path.Ext(name) == ".conf":
			files = append(files, name)
		}
	}
	return files
}
