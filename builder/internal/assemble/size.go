package assemble

import (
	"errors"
	"log/slog"

	"github.com/nodebake/nodebake/builder/internal/disk"
	"github.com/nodebake/nodebake/manifests"
)

const (
	mib = 1 << 20
	gib = 1 << 30

	// An automatic size leaves the file system less than autoFill percent full. From tightFill
	// on, it is close to the 85 percent at which kubelet deletes images and evicts pods.
	autoFill  = 70
	tightFill = 80
)

// ErrTooSmall means that the image does not fit in the recipe's disk.size.
var ErrTooSmall = errors.New("too small")

// chooseLayout places the partitions on a disk of the recipe's size, or else of the fewest whole GiB that leave enough free.
func (img *Image) chooseLayout(recipe *manifests.Recipe, log *slog.Logger) (disk.Layout, error) {
	minSize := img.growing.MinSize() + img.sealed.partitions().Size() + disk.Overhead(img.signedUKISize())
	size := recipe.Disk.Bytes()
	if size == 0 {
		return img.autoLayout(minSize)
	}
	if size < minSize {
		return disk.Layout{}, recipe.Errorf("disk.size", `%s is %w: this image needs at least %dMiB; or leave the size to "auto"`,
			recipe.Disk.Size, ErrTooSmall, roundUp(minSize, mib)/mib)
	}
	layout, err := img.layoutFor(size)
	if err != nil {
		return disk.Layout{}, err
	}
	if fill := img.fill(layout); fill >= tightFill {
		log.Warn(recipe.Errorf("disk.size", "the disk is %d%% full; boot it on a larger disk, "+
			"or kubelet will delete images that are not pinned and evict pods", fill).Error())
	}
	return layout, nil
}

func (img *Image) autoLayout(minSize int64) (disk.Layout, error) {
	for size := roundUp(minSize, gib); ; size += gib {
		layout, err := img.layoutFor(size)
		if err != nil || img.fill(layout) < autoFill {
			return layout, err
		}
	}
}

func (img *Image) layoutFor(size int64) (disk.Layout, error) {
	layout, err := disk.Plan(size, img.signedUKISize())
	if err != nil {
		return disk.Layout{}, err
	}
	return layout.Seal(img.sealed.partitions()), nil
}

func (img *Image) signedUKISize() int64 {
	size := int64(len(img.uki))
	if img.key != nil {
		size += img.key.Overhead()
	}
	return size
}

// fill returns how full the file system that kubelet watches would be, in percent.
func (img *Image) fill(layout disk.Layout) int64 {
	_, size := layout.Last()
	return 100 * img.growing.Used(size) / size
}

func roundUp(n, unit int64) int64 { return (n + unit - 1) / unit * unit }
