package builder

import (
	"os"
	"strings"
	"testing"

	"github.com/nodebake/nodebake/builder"
)

func TestDestroyLeavesOtherImagesChecksums(t *testing.T) {
	t.Chdir(t.TempDir())
	line := func(name string) string { return strings.Repeat("0", 64) + "  " + name + "\n" }
	destroy := func(name string) {
		a := &artifact{dir: ".", result: &builder.Result{Files: []builder.File{{Format: "raw", Path: name}, {Format: "checksums", Path: "SHA256SUMS"}}}}
		if err := a.Destroy(); err != nil {
			t.Fatal(err)
		}
	}
	for name, content := range map[string]string{"a.raw": "", "b.raw": "", "SHA256SUMS": line("a.raw") + line("b.raw")} {
		if err := os.WriteFile(name, []byte(content), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	destroy("a.raw")
	if got, _ := os.ReadFile("SHA256SUMS"); string(got) != line("b.raw") {
		t.Errorf("the list is %q", got)
	}
	destroy("b.raw")
	if left, err := os.ReadDir("."); err != nil || len(left) > 0 {
		t.Errorf("%v is left", left)
	}
}
