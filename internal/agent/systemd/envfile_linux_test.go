package systemd

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/nodebake/nodebake/internal/agent/host/hosttest"
	"github.com/nodebake/nodebake/internal/texttest"
)

// splitAsSystemd has systemd split words that each start with NAME=, by giving them as a unit's Environment.
func splitAsSystemd(t *testing.T, words string) (split []string) {
	t.Helper()
	unit := filepath.Join(t.TempDir(), "a.service")
	text := "[Unit]\nDefaultDependencies=no\n[Service]\nExecStart=/bin/true\nEnvironment=" + strings.ReplaceAll(words, "%", "%%") + "\n"
	hosttest.Must(t, os.WriteFile(unit, []byte(text), 0o644))
	cmd := exec.CommandContext(t.Context(), "systemd-analyze", "verify", "--man=no", unit)
	cmd.Env = []string{"SYSTEMD_LOG_LEVEL=debug", "SYSTEMD_UNIT_PATH=" + filepath.Dir(unit)}
	out, err := cmd.Output()
	hosttest.Must(t, err)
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
	hosttest.Must(t, os.WriteFile(file, []byte("ARGS="+QuoteArgs(args)+"\n"), 0o600))
	if got := splitAsSystemd(t, hosttest.ReadEnvFile(t, file, "ARGS")); !slices.Equal(got, args) {
		t.Errorf("\n got %q\nwant %q", got, args)
	}
	for _, text := range []string{"a\x00", "a\xff", "a\uffff", "a\x1b"} {
		if err := ValidateEnvFile("f", QuoteValue(text)); err == nil {
			t.Errorf("%q is accepted", text)
		}
	}
}
