package job

import (
	"fmt"

	"github.com/nodebake/nodebake/builder/publish"
)

// RootSize is the size of the boot disk that a published image gives a machine.
type RootSize struct {
	GiB int
	// Explicit says that the user asked for this size.
	Explicit bool
}

// CheckRootSize checks the option, which is 0 for the default, against a cloud's limit.
func CheckRootSize(gib, limit int) error {
	if gib < 0 || gib > limit {
		return Usagef("the root size is %d GiB, and must be from 1 to %d", gib, limit)
	}
	return nil
}

// NewRootSize returns the root size for a disk of so many bytes. gib is the option, which is 0 for the default.
func NewRootSize(gib int, diskSize int64) (RootSize, error) {
	least := int((diskSize + 1<<30 - 1) >> 30)
	switch {
	case gib == 0:
		return RootSize{GiB: max(least, publish.DefaultRootSizeGiB)}, nil
	case gib < least:
		return RootSize{}, Usagef("a root of %d GiB cannot hold the image, which needs %d", gib, least)
	}
	return RootSize{GiB: gib, Explicit: true}, nil
}

// Bytes returns the size in bytes.
func (r RootSize) Bytes() int64 { return int64(r.GiB) << 30 }

// Match returns an error if an existing image's root is not of the size that the user asked for.
func (r RootSize) Match(gib int) error {
	if r.Explicit && gib != r.GiB {
		return fmt.Errorf("its root has %d GiB, not %d", gib, r.GiB)
	}
	return nil
}

// WarnOfSmallRoot warns if an existing image has a smaller root than a new one would get. No cloud can resize an image.
func (j *Job) WarnOfSmallRoot(image string, gib int, want RootSize) {
	if gib < want.GiB {
		j.Log.Warn(fmt.Sprintf("%s exists, and keeps its root of %d GiB; for %d GiB, publish under another name or version", image, gib, want.GiB))
	}
}
