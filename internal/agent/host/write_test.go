package host

import (
	"os"
	"slices"
	"strings"
	"testing"
)

func TestWritingAgainRemovesWhatAKillLeft(t *testing.T) {
	h := &Host{Root: t.TempDir()}
	file, link := strings.Repeat("f", 255), strings.Repeat("l", 255)
	for _, name := range []string{file, link} {
		must(t, os.WriteFile(tempName(h.Root+"/"+name), []byte("half of a longer text"), 0o444))
	}
	must(t, h.WriteFile(file, []byte("whole"), 0o600))
	must(t, h.Symlink(file, link))
	if names := h.Names("/"); !slices.Equal(names, []string{file, link}) || h.Text(link) != "whole" {
		t.Errorf("the directory has %q, and the file %q", names, h.Text(link))
	}
}
