package layers

import (
	"context"
	"fmt"
	"slices"

	"github.com/nodebake/nodebake/internal/build/tree"
	"github.com/nodebake/nodebake/internal/spec/sealed"
	"github.com/nodebake/nodebake/manifests"
)

// sealedInfo returns nil for a writable image.
func (b *baker) sealedInfo() *manifests.Sealed {
	if b.recipe.Disk.Mode != manifests.DiskSealed {
		return nil
	}
	return &manifests.Sealed{Writable: slices.Concat(sealed.Writable(), b.recipe.Disk.Writable)}
}

// sealedStep fits the system to a root that cannot be written.
func (b *baker) sealedStep() step {
	return step{"sealed", func(_ context.Context, below stack) (*layer, error) {
		view, err := below.view()
		if err != nil {
			return nil, err
		}
		entries := assetFiles("sealed.d")
		entries = append(entries, tree.NewDir(sealed.StateMount+"/lost+found", 0o700))
		// These would lay what they find on the state partition over /usr and /etc.
		for _, unit := range []string{"systemd-sysext.service", "systemd-sysext.socket", "systemd-confext.service"} {
			entries = append(entries, tree.NewSymlink(unitConfigDir+"/"+unit, "/dev/null"))
		}
		// containerd would otherwise try to make the last two.
		for _, dir := range append(b.sealedInfo().Writable, sealed.StateMount, "/opt/containerd/bin", "/opt/containerd/lib") {
			switch found, blocker := existing(view, dir); {
			case blocker != nil:
				field := "disk.mode"
				if i := slices.Index(b.recipe.Disk.Writable, dir); i >= 0 {
					field = fmt.Sprintf("disk.writable[%d]", i)
				}
				return nil, b.recipe.Errorf(field, "a sealed image needs a folder at %s, but %s is a %s", dir, blocker.Path, blocker.Type)
			case !found:
				entries = append(entries, tree.NewDir(dir, 0o755))
			}
		}
		return (&layer{replaces: true, changeable: true}).with(entries...)
	}}
}

// existing reports whether dir is there, and returns it or a parent if that is no folder.
func existing(view *tree.View, dir string) (found bool, blocker *tree.Entry) {
	for i, c := range dir + "/" {
		if i == 0 || c != '/' {
			continue
		}
		if e := view.Lstat(dir[:i]); e == nil || e.Type != tree.Dir {
			return false, e
		}
	}
	return true, nil
}
