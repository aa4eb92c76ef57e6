package sandbox

import (
	"io"
	"slices"
	"strings"
	"testing"

	"github.com/nodebake/nodebake/internal/build/tree"
)

func TestStagedFiles(t *testing.T) {
	for _, inMemory := range []bool{false, true} {
		s, c, _ := start(t, Options{InMemory: inMemory})
		staged, err := tree.Temporary(c, func(b *tree.Builder) error {
			for _, name := range []string{"kept", "read", "edited"} {
				if err := b.AddFile(tree.Entry{Path: "/stage/" + name, Mode: 0o644}, strings.NewReader("one")); err != nil {
					return err
				}
			}
			return nil
		})
		if err != nil {
			t.Fatal(err)
		}
		// The edit leaves the size and the time as they were.
		cmd := shell("ln /stage/* /; ln /kept /kept2; cat /read; printf two >/edited; touch -r /kept /edited")
		cmd.Staged = staged.Entries
		if err := s.Run(t.Context(), cmd, io.Discard); err != nil {
			t.Fatal(err)
		}
		root := tree.NewBuilder()
		accessed, err := s.Contents(t.Context(), root)
		if err != nil {
			t.Fatal(err)
		}
		for name, want := range map[string]string{"/kept": "one", "/kept2": "one", "/read": "one", "/edited": "two"} {
			e := root.Find(name)
			if got, err := e.ReadAll(); err != nil || string(got) != want || (e.Data.File != "") != (want == "one") {
				t.Errorf("%s has %q from the file %q (%v), want %q", name, got, e.Data.File, err, want)
			}
		}
		if root.Find("/stage") != nil {
			t.Error("the staged directory is still there")
		}
		if want := []string{"/bin/busybox", "/read"}; inMemory && !slices.Equal(accessed, want) {
			t.Errorf("the files that were read are %v, want %v", accessed, want)
		}
	}
}

func TestStagingFollowsNoLink(t *testing.T) {
	outside := t.TempDir()
	s, _, _ := start(t, Options{}, tree.NewSymlink("/stage", outside))
	cmd := shell("true")
	cmd.Staged = []tree.Entry{tree.NewDir("/", 0o755), tree.NewDir("/stage", 0o755), tree.NewFile("/stage/file", 0o644, nil)}
	if err := s.Run(t.Context(), cmd, io.Discard); err == nil || !strings.Contains(err.Error(), "file exists") {
		t.Errorf("got %v", err)
	}
}
