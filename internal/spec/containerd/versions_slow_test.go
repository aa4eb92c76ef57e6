//go:build slow && linux

package containerd

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"reflect"
	"slices"
	"testing"

	"github.com/pelletier/go-toml/v2"
)

// Every setting that containerd 2 has gets a value of its own. containerd must then see no difference between the file and its conversion.
func TestContainerd2ReadsTheConversionAlike(t *testing.T) {
	programs, _ := filepath.Glob("../../../.tools/containerd-2.*/bin/containerd")
	if len(programs) == 0 {
		t.Fatal(`containerd 2 is missing: run "make setup-all"`)
	}
	dump := func(settings table) table {
		data, err := toml.Marshal(settings)
		must(t, err)
		file := filepath.Join(t.TempDir(), "config.toml")
		must(t, os.WriteFile(file, data, 0o600))
		cmd := exec.CommandContext(t.Context(), programs[len(programs)-1], "--log-level=error", "--config", file, "config", "dump")
		cmd.Stderr = t.Output()
		out, err := cmd.Output()
		must(t, err)
		dumped, err := parseTOML(out)
		must(t, err)
		delete(dumped, "imports")
		return dumped
	}
	native, n := dump(table{"version": newestVersion}), 0
	walk(clone(native), nil, func(k key, value any) {
		n++
		switch v := value.(type) {
		case bool:
			set(native, k, !v)
		case int64:
			set(native, k, n)
		case string:
			set(native, k, fmt.Sprint(n, "s")) // some are durations
		}
	})
	native["version"] = newestVersion
	remove(native, plugin(runtimePlugin, "cni", "bin_dir")) // containerd refuses it beside bin_dirs
	data, err := toml.Marshal(native)
	must(t, err)
	f, err := Parse("native", data)
	must(t, err)
	f.settings["version"] = 2

	want, got := dump(native), dump(f.settings)
	walk(want, nil, func(k key, value any) {
		// Versions 2 and 3 have one limit for both listeners.
		if slices.Contains(k, "io.containerd.server.v1.grpc-tcp") && slices.Contains([]string{"max_recv_message_size", "max_send_message_size"}, k[len(k)-1]) {
			return
		}
		if other := get[any](got, k); !reflect.DeepEqual(other, value) {
			t.Errorf("%s is %v, want %v", k, other, value)
		}
	})
	if n < 100 {
		t.Errorf("containerd has only %d settings", n)
	}
}
