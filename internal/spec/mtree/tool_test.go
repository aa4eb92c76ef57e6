package mtree

import (
	"bytes"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
)

func TestMtreeReadsAList(t *testing.T) {
	const odd = "/d/a b#=\\*\n\xff"
	dir := t.TempDir()
	sum, err := Digest(t.Context(), strings.NewReader("text"))
	err = errors.Join(err, os.Chmod(dir, 0o700), os.Mkdir(dir+"/d", 0o700),
		os.WriteFile(dir+odd, []byte("text"), 0o600), os.Symlink(odd, dir+"/l"))
	if err != nil {
		t.Fatal(err)
	}
	var list bytes.Buffer
	w := NewWriter(&list)
	for _, e := range []Entry{
		{Path: "/", Type: Dir, Mode: 0o700}, {Path: "/d", Type: Dir, Mode: 0o700},
		{Path: odd, Type: File, Mode: 0o600, Size: 4, SHA256: sum}, {Path: "/l", Type: Symlink, Mode: 0o777, Target: odd},
	} {
		e.UID, e.GID = uint32(os.Getuid()), uint32(os.Getgid())
		w.Add(&e)
	}
	if err := w.Flush(); err != nil {
		t.Fatal(err)
	}
	mtree := func() (string, error) {
		cmd := exec.CommandContext(t.Context(), "mtree", "-p", dir)
		cmd.Stdin = bytes.NewReader(list.Bytes())
		out, err := cmd.CombinedOutput()
		return string(out), err
	}
	if out, err := mtree(); err != nil || out != "" {
		t.Errorf("%v: %s", err, out)
	}
	if err := os.WriteFile(filepath.Join(dir, odd), []byte("test"), 0o600); err != nil {
		t.Fatal(err)
	}
	if out, _ := mtree(); !strings.Contains(out, "sha256") {
		t.Errorf("of a changed file, mtree says: %s", out)
	}
}
