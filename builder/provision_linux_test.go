package builder

import (
	"context"
	"log/slog"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/nodebake/nodebake/builder/internal/output"
	"github.com/nodebake/nodebake/internal/build/hostfiles"
	"github.com/nodebake/nodebake/internal/build/sandbox"
	"github.com/nodebake/nodebake/internal/build/sumfile"
	fakeregistry "github.com/nodebake/nodebake/internal/fake/registry"
)

func TestCopiesTakeNamesAsTheyAre(t *testing.T) {
	const name = `-a\tb\101 $c 'd' *`
	from, to := filepath.Join(t.TempDir(), name), filepath.Join(t.TempDir(), name)
	if err := os.Mkdir(from, 0o755); err != nil {
		t.Fatal(err)
	}
	if err := os.WriteFile(filepath.Join(from, name), []byte("text"), 0o644); err != nil {
		t.Fatal(err)
	}
	box := hostSandbox(hostfiles.Build{Log: slog.New(slog.DiscardHandler)})
	check(t, box.CopyOut(t.Context(), filepath.Join(from, name), to))
	again := filepath.Join(t.TempDir(), name)
	check(t, box.CopyIn(t.Context(), again, os.DirFS(to)))
	if got, err := os.ReadFile(filepath.Join(again, name)); err != nil || string(got) != "text" {
		t.Errorf("copied %q: %v", got, err)
	}
}

// hostSandbox runs its commands on the host.
func hostSandbox(host hostfiles.Build) *Sandbox {
	return &Sandbox{host: host, exec: func(ctx context.Context, args []string, std sandbox.Streams) (int, error) {
		cmd := exec.CommandContext(ctx, args[0], args[1:]...)
		cmd.Stdin, cmd.Stdout, cmd.Stderr = std.Stdin, std.Stdout, std.Stderr
		return 0, cmd.Run()
	}}
}

func TestCopyInLeavesOutWhatFilesDoAndStaysPrivate(t *testing.T) {
	from, to := t.TempDir(), filepath.Join(t.TempDir(), "new")
	names := []string{"page", ".git/config", "out/build.log", sumfile.Name}
	for _, suffix := range output.Suffixes() {
		names = append(names, "node"+suffix)
	}
	for _, name := range names {
		name = filepath.Join(from, name)
		fakeregistry.Check(os.MkdirAll(filepath.Dir(name), 0o755))
		fakeregistry.Check(os.WriteFile(name, []byte(`{"apiVersion": "nodebake/v1"}`), 0o644))
	}
	fakeregistry.Cache(t, from+"/cache")
	fakeregistry.Check(os.Symlink("cache", from+"/link"))
	fakeregistry.Check(os.Chmod(from, 0o700))

	box := hostSandbox(hostfiles.Build{Name: "node", Output: from + "/out", OutputSuffixes: output.Suffixes(), Log: slog.New(slog.DiscardHandler)})
	if err := box.CopyIn(t.Context(), to, os.DirFS(from)); err != nil {
		t.Fatal(err)
	}
	if got := fakeregistry.Must(os.ReadDir(to)); len(got) != 1 || got[0].Name() != "page" {
		t.Errorf("copied %v", got)
	}
	if mode := fakeregistry.Must(os.Stat(to)).Mode().Perm(); mode != 0o700 {
		t.Errorf("the copy of a private directory has the mode %o", mode)
	}
}
