package sandbox

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/moby/sys/user"

	"github.com/nodebake/nodebake/internal/build/tree"
	"github.com/nodebake/nodebake/internal/cache"
)

// start makes a sandbox of entries and Debian's busybox-static.
func start(t *testing.T, o Options, entries ...tree.Entry) (*Sandbox, *cache.Cache, tree.Layer) {
	t.Helper()
	busybox, err := os.ReadFile("/bin/busybox")
	if err != nil {
		t.Fatal(err)
	}
	b := tree.NewBuilder()
	if err := b.AddAll(append(entries, tree.NewFile("/bin/busybox", 0o755, busybox))...); err != nil {
		t.Fatal(err)
	}
	c, err := cache.Open(t.TempDir())
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = c.Close() })
	s, err := Start(t.Context(), c, b.Tree().Entries, o)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(s.Close)
	return s, c, tree.Layer{Name: "lower", Tree: b.Tree()}
}

func shell(script string) Command {
	return Command{Args: []string{"/bin/busybox", "sh", "-ec", script}}
}

func sh(t *testing.T, s *Sandbox, script string) string {
	t.Helper()
	var out bytes.Buffer
	if err := s.Run(t.Context(), shell(script), &out); err != nil {
		t.Fatalf("%v\n%s", err, &out)
	}
	return strings.TrimSpace(out.String())
}

func TestChanges(t *testing.T) {
	file := func(p string) tree.Entry { return tree.NewFile(p, 0o644, []byte("old")) }
	far := file("/d/far")
	far.UID = 1 << 30
	s, _, lower := start(t, Options{}, file("/d/same"), file("/d/edited"), file("/d/gone/x"), file("/d/renamed/x"),
		file("/d/dir-to-file/x"), file("/d/file-to-dir"), tree.NewDir("/d/sticky", 0o1777), far,
		tree.Entry{Path: "/d/device", Type: tree.CharDevice, Major: 1, Minor: 3})
	sh(t, s, `cd /d; printf new > edited; printf new > far; rm -r gone dir-to-file file-to-dir; mv renamed moved
		touch dir-to-file sticky/x; mkdir file-to-dir; echo > one; chown 1000:65534 one; chmod 4750 one; ln one two
		touch -t 200102030405 dated; (sleep 1000; touch late) &`)
	b := tree.NewBuilder()
	if err := s.Changes(t.Context(), b); err != nil {
		t.Fatal(err)
	}
	if b.Find("/d/same") != nil || b.Find("/bin") != nil || b.Find("/proc") != nil {
		t.Errorf("the changes hold what did not change: %+v", b.Tree().Entries)
	}
	v, err := tree.Merge(lower, tree.Layer{Name: "upper", Tree: b.Tree(), Replace: true})
	if err != nil {
		t.Fatal(err)
	}
	var got []string
	v.Walk("/d", func(e *tree.Entry) {
		content, _ := e.ReadAll()
		got = append(got, fmt.Sprintf("%s %s %o %d:%d %q %t %d", e.Path, e.Type, e.Mode, e.UID, e.GID, content, e.LinkID != 0,
			e.Seconds()-tree.Epoch))
	})
	want := `/d directory 755 0:0 "" false 0
/d/dated file 644 0:0 "" false -754516500
/d/device character device 0 0:0 "" false 0
/d/dir-to-file file 644 0:0 "" false 0
/d/edited file 644 0:0 "new" false 0
/d/far file 644 1073741824:0 "new" false 0
/d/file-to-dir directory 755 0:0 "" false 0
/d/moved directory 755 0:0 "" false 0
/d/moved/x file 644 0:0 "old" false 0
/d/one file 4750 1000:65534 "\n" true 0
/d/same file 644 0:0 "old" false 0
/d/sticky directory 1777 0:0 "" false 0
/d/sticky/x file 644 0:0 "" false 0
/d/two file 4750 1000:65534 "\n" true 0`
	if strings.Join(got, "\n") != want {
		t.Errorf("got\n%s\nwant\n%s", strings.Join(got, "\n"), want)
	}
}

func TestCommandsSeeNothingOfTheHost(t *testing.T) {
	t.Setenv("HOST_SECRET", "1")
	input := t.TempDir()
	if err := os.WriteFile(filepath.Join(input, "file"), []byte("given"), 0o600); err != nil {
		t.Fatal(err)
	}
	s, _, _ := start(t, Options{Input: input})
	got := sh(t, s, `echo $(id -u) $(hostname) $(umask) "[$HOST_SECRET]" $(cat `+InputDir+`/file) $(ip -o link show up | cut -d: -f2) $(ls /)
		touch `+InputDir+`/file 2>/dev/null || echo input is read-only
		grep -q ' /proc/sys proc ro,' /proc/mounts && echo sysctls are read-only > /dev/stderr`)
	if want := "0 localhost 0022 [] given lo bin dev proc run\ninput is read-only\nsysctls are read-only"; got != want {
		t.Errorf("got\n%s\nwant\n%s", got, want)
	}
	if exit, ok := errors.AsType[*ExitError](s.Run(t.Context(), shell("exit 7"), &bytes.Buffer{})); !ok || exit.Code != 7 {
		t.Errorf("got %v, want exit status 7", exit)
	}
}

func TestASymlinkCannotRedirectAMount(t *testing.T) {
	outside := t.TempDir()
	s, _, _ := start(t, Options{}, tree.NewSymlink("/run", outside))
	err := s.Run(t.Context(), shell("true"), &bytes.Buffer{})
	if made, _ := os.ReadDir(outside); err == nil || len(made) > 0 {
		t.Errorf("got %v, and the host's directory holds %v", err, made)
	}
}

// cancelOnWrite cancels once the command has shown that it is running.
type cancelOnWrite struct{ cancel context.CancelFunc }

func (c cancelOnWrite) Write(p []byte) (int, error) {
	c.cancel()
	return len(p), nil
}

func TestCancelLeavesNothing(t *testing.T) {
	s, c, _ := start(t, Options{})
	ctx, cancel := context.WithCancel(t.Context())
	err := s.Run(ctx, shell("mkdir -m 0 /theirs; touch /theirs/x; chown -R 1000 /theirs; sleep 1000 & echo running; wait"),
		cancelOnWrite{cancel})
	s.Close()
	if left, _ := filepath.Glob(c.Path("tmp/*/*")); !errors.Is(err, context.Canceled) || len(left) > 0 {
		t.Errorf("got %v, and the cache holds %v", err, left)
	}
}

func TestIdentityMap(t *testing.T) {
	for own, want := range map[string]string{
		"         0          0 4294967295\n": "0 0 65536\n",
		"0 1000 1\n1 100000 65536\n":         "0 0 1\n1 1 65535\n",
	} {
		ranges, err := user.ParseIDMap(strings.NewReader(own))
		if err != nil {
			t.Fatal(err)
		}
		if got := string(identityMap(ranges)); got != want {
			t.Errorf("%q gives %q, want %q", own, got, want)
		}
	}
}
