package assemble_test

import (
	"errors"
	"regexp"
	"testing"

	"github.com/nodebake/nodebake/builder/internal/assemble"
	"github.com/nodebake/nodebake/builder/internal/assemble/assembletest"
)

var neededSize = regexp.MustCompile(`at least (\d+MiB)`)

func TestAutomaticSizeIsWholeGiB(t *testing.T) {
	image, _, err := assembletest.Plan(t, "auto", nil)
	if err != nil || image.Layout.Size != 1<<30 {
		t.Errorf("got %+v, %v", image, err)
	}
}

func TestTooSmallADiskNamesASizeThatFits(t *testing.T) {
	_, _, err := assembletest.Plan(t, "70MiB", nil)
	if !errors.Is(err, assemble.ErrTooSmall) {
		t.Fatalf("got %v", err)
	}
	size := neededSize.FindStringSubmatch(err.Error())[1]
	if _, _, err := assembletest.Plan(t, size, nil); err != nil {
		t.Errorf("with %s: %v", size, err)
	}
}
