package layers

import (
	"context"
	"embed"
	"slices"

	"github.com/nodebake/nodebake/internal/build/tree"
	"github.com/nodebake/nodebake/internal/spec/sealed"
	"github.com/nodebake/nodebake/layers/internal/layer"
	"github.com/nodebake/nodebake/layers/internal/plan"
	"github.com/nodebake/nodebake/layers/internal/unitfile"
	"github.com/nodebake/nodebake/manifests"
)

//go:embed all:sealed.d
var sealedFiles embed.FS

var (
	// extensionUnits would lay what they find on the state partition over /usr and /etc.
	extensionUnits = []string{"systemd-sysext.service", "systemd-sysext.socket", "systemd-confext.service"}
	// containerdDirs must exist, or containerd would try to create them.
	containerdDirs = []string{"/opt/containerd/bin", "/opt/containerd/lib"}
)

// sealedLayer adapts the system to a read-only root.
func sealedLayer(r *manifests.Recipe) layer.Steps {
	info := sealedInfo(r)
	if info == nil {
		return nil
	}
	return layer.One(layer.Sealed, func(_ context.Context, below layer.Stack) (*layer.Layer, error) {
		view, err := below.View()
		if err != nil {
			return nil, err
		}
		entries := append(layer.Embedded(sealedFiles), tree.NewDir(sealed.StateMount+"/lost+found", 0o700))
		for _, name := range extensionUnits {
			entries = append(entries, unitfile.Mask(name))
		}
		for _, dir := range slices.Concat(info.Writable, []string{sealed.StateMount}, containerdDirs) {
			exists, blocker := findDir(view, dir)
			if blocker != nil {
				field := "disk.mode"
				if i := slices.Index(r.Disk.Writable, dir); i >= 0 {
					field = plan.Field("disk.writable", i)
				}
				return nil, r.Errorf(field, "a sealed image needs a directory at %s, but %s is a %s", dir, blocker.Path, blocker.Type)
			}
			if !exists {
				entries = append(entries, tree.NewDir(dir, 0o755))
			}
		}
		return (&layer.Layer{Replaces: true, Volatile: true}).With(entries...)
	})
}

// sealedInfo returns nil for a writable image.
func sealedInfo(r *manifests.Recipe) *manifests.Sealed {
	if r.Disk.Mode != manifests.DiskSealed {
		return nil
	}
	return &manifests.Sealed{Writable: slices.Concat(sealed.Writable(), r.Disk.Writable)}
}

// findDir reports whether dir exists. If it or one of its parents is not a directory, blocker is that entry.
func findDir(view *tree.View, dir string) (exists bool, blocker *tree.Entry) {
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
