package sandbox

import (
	"bytes"
	"context"
	"errors"
	"io"
	"math/rand/v2"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"testing/iotest"
	"time"

	"github.com/nodebake/nodebake/internal/build/tree"
)

func execute(t *testing.T, s *Sandbox, script string) string {
	t.Helper()
	var out bytes.Buffer
	if status, err := s.Exec(t.Context(), shell(script), Streams{Stdout: &out, Stderr: &out}); status != 0 || err != nil {
		t.Fatalf("%s: exit status %d, %v\n%s", script, status, err, &out)
	}
	return strings.TrimSpace(out.String())
}

func TestExecKeepsCommandsAndStreamsApart(t *testing.T) {
	s, _, _ := start(t, Options{})
	var commands sync.WaitGroup
	for i := range 8 {
		commands.Go(func() {
			in := make([]byte, 1<<20)
			_, _ = rand.NewChaCha8([32]byte{byte(i)}).Read(in)
			var stdout, stderr bytes.Buffer
			digit := string(rune('0' + i))
			status, err := s.Exec(t.Context(), shell("cat; echo "+digit+" >/dev/stderr; exit "+digit),
				Streams{bytes.NewReader(in), &stdout, &stderr})
			if status != i || err != nil || !bytes.Equal(stdout.Bytes(), in) || stderr.String() != digit+"\n" {
				t.Errorf("command %d: exit status %d, %v, %d bytes of output and the errors %q", i, status, err, stdout.Len(),
					&stderr)
			}
		})
	}
	commands.Wait()
	endless, _ := io.Pipe()
	defer endless.Close()
	if status, err := s.Exec(t.Context(), shell("kill -TERM $$"), Streams{Stdin: endless}); status != 143 || err != nil {
		t.Errorf("got exit status %d and %v, want 143", status, err)
	}
	_, err := s.Exec(t.Context(), Command{Args: []string{"/absent"}}, Streams{})
	if err == nil || !strings.Contains(err.Error(), "/absent") {
		t.Errorf("got %v for a binary that does not exist", err)
	}
}

func TestASessionLastsUntilTheFilesAreRead(t *testing.T) {
	s, _, _ := start(t, Options{})
	// The server holds the command's output open, and writes to it after the command has ended.
	execute(t, s, `echo kept >/run/note; httpd -f -vv -p 127.0.0.1:80 -h /run & echo $! >/run/pid`)
	if got := execute(t, s, `for i in $(seq 600); do wget -qO- http://127.0.0.1/note 2>/dev/null && break; sleep 0.1; done`); got != "kept" {
		t.Errorf("the server in the background gave %q", got)
	}
	// An orphan that nothing reaped would answer kill -0 for ever.
	execute(t, s, `kill $(cat /run/pid); for i in $(seq 600); do kill -0 $(cat /run/pid) || exit 0; sleep 0.1; done; exit 1`)
	execute(t, s, `touch /made; sleep 1000 >/dev/null 2>&1 &`)
	b := tree.NewBuilder()
	if err := s.Changes(t.Context(), b); err != nil {
		t.Fatal(err)
	}
	if b.Find("/made") == nil || b.Find("/run") != nil || b.Find("/proc") != nil {
		t.Errorf("the changes are %+v", b.Tree().Entries)
	}
	if got := execute(t, s, `pidof sleep || echo none; ls /run`); got != "none\nlock" {
		t.Errorf("the next session found %q", got)
	}
}

// slowWriter takes its first write only after the wait for late output is over.
type slowWriter struct{ got int }

func (w *slowWriter) Write(p []byte) (int, error) {
	if w.got == 0 {
		time.Sleep(lateOutput * 3 / 2)
	}
	w.got += len(p)
	return len(p), nil
}

func TestASlowWriterLosesNoOutput(t *testing.T) {
	s, _, _ := start(t, Options{})
	var out slowWriter
	if _, err := s.Exec(t.Context(), shell("head -c 60000 /dev/zero"), Streams{Stdout: &out}); err != nil || out.got != 60000 {
		t.Errorf("got %d bytes and %v", out.got, err)
	}
}

func TestAFailureEndsOnlyItsCommand(t *testing.T) {
	s, c, _ := start(t, Options{})
	ctx, cancel := context.WithCancel(t.Context())
	failure := errors.New("failure")
	r, broken := io.Pipe()
	r.CloseWithError(failure)
	const script = "echo running; sleep 1000 & wait"
	if _, err := s.Exec(ctx, shell(script), Streams{Stdout: cancelOnWrite{cancel}}); !errors.Is(err, context.Canceled) {
		t.Errorf("cancelling gave %v", err)
	}
	for _, std := range []Streams{{Stdin: iotest.ErrReader(failure)}, {Stdout: broken}} {
		if _, err := s.Exec(t.Context(), shell(script), std); !errors.Is(err, failure) {
			t.Errorf("%+v gave %v", std, err)
		}
	}
	execute(t, s, `while :; do touch /busy$((i += 1)); done >/dev/null 2>&1 &`)
	s.Close()
	if left, _ := filepath.Glob(c.Path("tmp/*/*")); len(left) > 0 {
		t.Errorf("the cache holds %v", left)
	}
	if _, err := s.Exec(t.Context(), shell("true"), Streams{}); err == nil {
		t.Error("a closed sandbox ran a command")
	}
}
