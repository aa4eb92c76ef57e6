package readahead

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/nodebake/nodebake/internal/testenv"
)

func TestWasMounted(t *testing.T) {
	image := filepath.Join(t.TempDir(), "image")
	testenv.Output(t, "mke2fs", "-q", "-t", "ext4", image, "8M")
	disk, err := os.Open(image)
	if err != nil {
		t.Fatal(err)
	}
	defer disk.Close()
	for _, want := range []bool{false, true} {
		if got, err := wasMounted(disk, 0); got != want || err != nil {
			t.Errorf("got %t, %v; want %t", got, err, want)
		}
		testenv.Output(t, "tune2fs", "-C", "1", image)
	}
}

func TestFailureIsOnlyLogged(t *testing.T) {
	var logged []string
	log := func(message string) { logged = append(logged, message) }
	missing := filepath.Join(t.TempDir(), "missing")
	Begin(missing, false, log)
	Begin(missing, true, log)
	if len(logged) != 1 || !strings.Contains(logged[0], missing) {
		t.Errorf("logged %q", logged)
	}
}
