package job

import (
	"fmt"

	"github.com/nodebake/nodebake/builder/publish"
	"github.com/nodebake/nodebake/builder/publish/internal/validate"
)

// RootSize is the default boot disk size of a published image's machines.
type RootSize struct {
	GiB int
	// Explicit says that the user asked for this size.
	Explicit bool
}

// NewRootSize returns the root size for a disk of diskSize bytes. gib is the option, which is 0 for the default.
func NewRootSize(gib int, diskSize int64) (RootSize, error) {
	minimum := int((diskSize + 1<<30 - 1) >> 30)
	switch {
	case gib == 0:
		return RootSize{GiB: max(minimum, publish.DefaultRootSizeGiB)}, nil
	case gib < minimum:
		return RootSize{}, validate.Errorf("RootSizeGiB", "a root of %d GiB cannot hold the image, which needs %d", gib, minimum)
	}
	return RootSize{GiB: gib, Explicit: true}, nil
}

// Bytes returns the size in bytes.
func (r RootSize) Bytes() int64 { return int64(r.GiB) << 30 }

// Match returns an error if an existing image's root size is not the one that the user asked for.
func (r RootSize) Match(gib int) error {
	if r.Explicit && gib != r.GiB {
		return fmt.Errorf("its root has %d GiB, not %d", gib, r.GiB)
	}
	return nil
}

// WarnOfSmallRoot warns if an existing image has a smaller root than a new one would get. No cloud can resize an image.
func (j *Job) WarnOfSmallRoot(image string, gib int, want RootSize) {
	if gib < want.GiB {
		j.Log.Warn(fmt.Sprintf("%s exists, and keeps its root of %d GiB; for %d GiB, publish under another name or version",
			image, gib, want.GiB))
	}
}
