package install

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"path/filepath"

	"github.com/nodebake/nodebake/internal/build/tree"
	"github.com/nodebake/nodebake/internal/cache"
	"github.com/nodebake/nodebake/layers/internal/debian"
	"github.com/nodebake/nodebake/layers/internal/remotecache"
	"github.com/nodebake/nodebake/manifests"
)

// UnpackMounter makes the mounter's root from packages' files and from extra. It runs none of the packages' scripts.
func (in *Installer) UnpackMounter(ctx context.Context, locked []manifests.LockedPackage, extra *tree.Tree) (*tree.Tree, bool, error) {
	key := cache.Key("mounter", CacheVersion, tree.Digest(extra), packageDigests(locked))
	return in.remote.Tree(ctx, remotecache.Mounter, key, func(out *tree.Builder) error {
		debs, err := in.download(ctx, locked)
		if err != nil {
			return err
		}
		if err := in.addFiles(ctx, out, debs); err != nil {
			return err
		}
		// The manifest and vulnerability scanners read the database.
		var status []byte
		var sums []tree.Entry
		for _, d := range debs {
			status = fmt.Appendf(status, "%s\nStatus: install ok installed\n\n", bytes.TrimSpace(d.Stanza))
			sums = append(sums, tree.NewFile(debian.MD5SumsPath(filepath.Base(d.Package)), 0o644, d.MD5Sums))
		}
		return errors.Join(out.AddAll(sums...), out.Graft(extra), out.AddAll(
			tree.NewFile(debian.StatusPath, 0o644, status), tree.NewSymlink("/var/run", "/run"), tree.NewSymlink("/var/lock", "/run/lock"),
		))
	})
}
