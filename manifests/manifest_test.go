package manifests

import (
	"errors"
	"testing"

	"github.com/nodebake/nodebake/internal/limit"
)

func TestHugeManifestIsRejected(t *testing.T) {
	if _, err := ParseManifest(make([]byte, limit.Document+1)); !errors.Is(err, limit.ErrDocument) {
		t.Errorf("got %v", err)
	}
}
