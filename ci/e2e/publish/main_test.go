//go:build e2e && slow

// Package publish tests the formats, and publishes real images to emulators of the clouds.
package publish

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/nodebake/nodebake/ci/internal/harness"
	"github.com/nodebake/nodebake/internal/testenv"
)

func TestMain(m *testing.M) { harness.Isolate(m) }

// memoryLimit is in KiB, as GNU time reports it.
const memoryLimit = 512_000_000 / 1024

// rootSize is the default size of a published image.
const rootSize = 20 << 30

// stockImage returns the path of the stock minimal recipe's raw disk.
func stockImage(t *testing.T) string {
	t.Helper()
	return harness.Build(t, harness.Stock(t, "minimal")).Raw
}

// largeImage returns a raw disk of 16 GiB that holds 1 GiB of noise.
func largeImage(t *testing.T) string {
	t.Helper()
	// The script gives the same bytes each time, so the cache keeps one copy of its layer.
	return harness.Build(t, harness.Stock(t, "minimal")+`disk: {size: 16GiB}
run:
  - script: head -c 1G /dev/zero | openssl enc -aes-128-ctr -K 00 -iv 00 -out /opt/noise
`).Raw
}

// sameDisk requires that two raw disks have the same size and content.
func sameDisk(t *testing.T, a, b string) {
	t.Helper()
	if sizeA, sizeB := testenv.Output(t, "stat", "-Lc%s", a), testenv.Output(t, "stat", "-Lc%s", b); sizeA != sizeB {
		t.Fatalf("%s has %s bytes, and %s has %s", a, strings.TrimSpace(sizeA), b, strings.TrimSpace(sizeB))
	}
	testenv.Output(t, "qemu-img", "compare", "-f", "raw", "-F", "raw", a, b)
}

// boots requires that an image of any format run a pod.
func boots(t *testing.T, path string) {
	t.Helper()
	if r := nodebake(t, nil, "verify", "--boot", path); r.ExitCode != 0 {
		t.Fatalf("%s does not boot: %v", path, r)
	}
}

// nodebake runs the CLI with env added to the environment. Unless it starts a guest, its memory must stay under the limit.
func nodebake(t *testing.T, env []string, args ...string) testenv.Result {
	t.Helper()
	// A process that this one starts directly would report this one's peak too.
	usage := filepath.Join(t.TempDir(), "usage")
	cmd := exec.CommandContext(t.Context(), "/usr/bin/time", append([]string{"--quiet", "-f", "%M", "-o", usage, testenv.Path(t, "bin/nodebake")}, args...)...)
	var stdout, stderr bytes.Buffer
	cmd.Env, cmd.Stdout, cmd.Stderr = append(os.Environ(), env...), &stdout, &stderr
	if err := cmd.Run(); err != nil && !errors.As(err, new(*exec.ExitError)) {
		t.Fatal(err)
	}
	text, _ := os.ReadFile(usage)
	peak, err := strconv.Atoi(strings.TrimSpace(string(text)))
	if err != nil {
		t.Fatalf("read the peak memory: %v", err)
	}
	if command := fmt.Sprint("nodebake ", strings.Join(args[:min(2, len(args))], " ")); !strings.HasSuffix(command, "--boot") {
		t.Logf("%s: %d MiB at most", command, peak/1024)
		if peak > memoryLimit {
			t.Errorf("%s took %d KiB of memory, and the limit is %d", command, peak, memoryLimit)
		}
	}
	return testenv.Result{Stdout: stdout.String(), Stderr: stderr.String(), ExitCode: cmd.ProcessState.ExitCode()}
}
