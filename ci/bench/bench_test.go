//go:build bench && linux

// Package bench_test measures nodebake against its peers, for "make bench". A
// missed target is a row of the table; only a contender that breaks is a failure.
package bench_test

import (
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/nodebake/nodebake/ci/internal/harness"
	"github.com/nodebake/nodebake/internal/testenv"
)

var (
	cases  = flag.String("cases", "build,packages,cross,export,scale,size,sealed,scan,boot,lazy", "the groups to measure")
	rounds = flag.Int("rounds", 3, "how often to measure each case")
	scale  = flag.Float64("scale", 1, "the size of the scale group, where 1 is 8 GB and a million files")
)

// No contender has a network: what they need is fetched beforehand, outside.
func TestMain(m *testing.M) { harness.Isolate(m) }

// bench is what the groups share.
type bench struct {
	table
	// stock is the stock worker, with its recipe and lock.
	stock         harness.Image
	recipe, lock  string
	mirror, cache string
}

func TestBench(t *testing.T) {
	groups := map[string]func(*bench, *testing.T){
		"build": (*bench).build, "packages": (*bench).changedPackages, "export": (*bench).export, "scale": (*bench).scale, "size": (*bench).size,
		"sealed": (*bench).sealed, "cross": (*bench).cross, "scan": (*bench).scan, "boot": (*bench).boot, "lazy": (*bench).lazy,
	}
	chosen := strings.Fields(strings.ReplaceAll(*cases, ",", " "))
	switch {
	case len(chosen) == 0 || slices.ContainsFunc(chosen, func(name string) bool { return groups[name] == nil }):
		t.Fatalf("CASES=%s: the groups are build, packages, cross, export, scale, size, sealed, scan, boot and lazy", *cases)
	case *rounds < 1 || *scale < 0.001:
		t.Fatal("ROUNDS must be at least 1, and SCALE at least 0.001")
	case os.Geteuid() != 0:
		t.Fatal("run it as root: an ordinary user has no subordinate ids inside the benchmark's namespace")
	}
	start, machine := time.Now(), describeMachine(t)
	b := newBench(t)
	for _, name := range chosen {
		if !t.Run(name, func(t *testing.T) { groups[name](b, t) }) {
			b.note("**The group %s failed, so its rows are incomplete.**", name)
		}
	}
	command := fmt.Sprintf("make bench CASES=%s ROUNDS=%d SCALE=%g", strings.Join(chosen, ","), *rounds, *scale)
	report := fmt.Sprintf("`%s` took %v on %s.\n\n%s", command, time.Since(start).Round(time.Second), machine, b.markdown())
	fmt.Print("\n", report, "\n")
	write(t, filepath.Join(testenv.Path(t, "."), "out/bench.md"), report)
}

func newBench(t *testing.T) *bench {
	dir := t.TempDir()
	b := &bench{recipe: harness.Stock(t, "worker"), mirror: dir + "/mirror", cache: dir + "/cache"}
	b.stock = harness.Build(t, b.recipe)
	b.lock = read(t, filepath.Join(b.stock.Raw, "../../nodebake.lock"))
	copyDownloads(t, testenv.Path(t, ".tools/cache"), b.cache)
	link(t, testenv.Path(t, ".tools/mirror")+"/.", b.mirror)
	return b
}

// alternate runs the contenders, with another one first in each round.
func alternate(round int, contenders ...func()) {
	for i := range contenders {
		contenders[(round+i)%len(contenders)]()
	}
}

// slowRound says whether a round includes the cases that take minutes each.
func slowRound(round int) bool { return round%3 == 0 }

func describeMachine(t *testing.T) string {
	return strings.TrimSpace(testenv.Output(t, "bash", "-c", `
		. /etc/os-release
		echo "$(nproc) CPUs ($(lscpu | sed -n 's/^Model name: *//p' | head -1)), $(free -g | awk '/^Mem/ { print $2 }') GiB of memory," \
			"$(findmnt -n -o FSTYPE -T "$TMPDIR"), $PRETTY_NAME, Linux $(uname -r), with a load of $(cut -d' ' -f1 /proc/loadavg) at the start"`))
}
