package builder

import (
	"os"
	"strings"
	"testing"

	"github.com/nodebake/nodebake/builder"
	fakeregistry "github.com/nodebake/nodebake/internal/fake/registry"
)

func TestDestroyLeavesOtherImagesChecksums(t *testing.T) {
	t.Chdir(t.TempDir())
	line := func(name string) string { return strings.Repeat("0", 64) + "  " + name + "\n" }
	destroy := func(name string) {
		a := &artifact{dir: ".", result: &builder.Result{Files: []builder.File{{Format: "raw", Path: name}, {Format: "checksums", Path: "SHA256SUMS"}}}}
		fakeregistry.Check(a.Destroy())
	}
	for name, content := range map[string]string{"a.raw": "", "b.raw": "", "SHA256SUMS": line("a.raw") + line("b.raw")} {
		fakeregistry.Check(os.WriteFile(name, []byte(content), 0o644))
	}
	destroy("a.raw")
	if got := string(fakeregistry.Must(os.ReadFile("SHA256SUMS"))); got != line("b.raw") {
		t.Errorf("the list is %q", got)
	}
	destroy("b.raw")
	if left := fakeregistry.Must(os.ReadDir(".")); len(left) > 0 {
		t.Errorf("%v is left", left)
	}
}
