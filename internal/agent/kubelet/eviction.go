package kubelet

import (
	"path"
	"strings"

	"github.com/nodebake/nodebake/internal/agent/host"
	"github.com/nodebake/nodebake/internal/spec/kubeletconfig"
	"github.com/nodebake/nodebake/internal/yamldoc"
)

// EvictionFlags returns what to add to a whole command line so that a hard eviction
// threshold that is set does not switch off the others. Its position does not
// matter: kubelet adds up the values of a repeated --eviction-hard.
func EvictionFlags(h *host.Host, flags Flags) Flags {
	config := map[string]any{}
	for _, file := range append([]string{flags.Value("--config")}, dropIns(h, flags.Value("--config-dir"))...) {
		// kubelet reports a file that it cannot read.
		documents, _ := yamldoc.Objects([]byte(h.Text(file)))
		for _, document := range documents {
			yamldoc.MergePatch(config, document)
		}
	}
	given := flags.Values("--eviction-hard")
	value, needed := kubeletconfig.EvictionFlag(strings.Join(given, ","), len(given) > 0, config)
	if !needed {
		return nil
	}
	return Flags{"--eviction-hard=" + value}
}

// dropIns lists the files that kubelet reads from --config-dir, in its order.
func dropIns(h *host.Host, dir string) []string {
	if dir == "" {
		return nil
	}
	var files []string
	for _, name := range h.Names(dir) {
		switch name = path.Join(dir, name); {
		case h.IsFolder(name):
			files = append(files, dropIns(h, name)...)
		case path.Ext(name) == ".conf":
			files = append(files, name)
		}
	}
	return files
}
