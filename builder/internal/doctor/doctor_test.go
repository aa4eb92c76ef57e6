package doctor

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/nodebake/nodebake/internal/usage"
)

// The end-to-end tests run every check on broken hosts. This covers what they cannot see: the option that advice refers to.
func TestAdviceNamesItsOption(t *testing.T) {
	file := filepath.Join(t.TempDir(), "file")
	if err := os.WriteFile(file, nil, 0o644); err != nil {
		t.Fatal(err)
	}
	t.Setenv("PATH", t.TempDir())
	o := Options{Cache: file, Output: file, MirrorErr: usage.Errorf(usage.Mirror, "no mirror")}
	_, agentErr := checkAgent(t.Context(), o)
	_, cacheErr := checkCache(t.Context(), o)
	_, outputErr := checkOutput(t.Context(), o)
	_, mirrorErr := checkMirror(t.Context(), o)
	for want, err := range map[usage.Option]error{
		usage.Agent: agentErr, usage.Cache: cacheErr, usage.Output: outputErr, usage.Mirror: mirrorErr,
	} {
		if got, _ := usage.OptionOf(err); got != want || statusOf(err) != "failed" {
			t.Errorf("%s: got %v, for the option %q", want, err, got)
		}
	}
}
