package diff

import (
	"archive/tar"
	"context"
	"crypto/sha256"
	"errors"
	"io"
	"maps"
	"os"
	"slices"
	"strings"

	"github.com/nodebake/nodebake/builder/internal/source"
	"github.com/nodebake/nodebake/internal/build/tree"
	"github.com/nodebake/nodebake/internal/spec/bundle"
)

// bundleFiles lists the members that differ between two bundles.
// It reads both in full, because no digest in the index covers their packages and apt's files.
func bundleFiles(ctx context.Context, from, to *source.File) ([]FileChange, error) {
	a, err := readMembers(ctx, from.Path)
	if err != nil {
		return nil, from.Wrap(ctx, err)
	}
	b, err := readMembers(ctx, to.Path)
	if err != nil {
		return nil, to.Wrap(ctx, err)
	}
	var changes []FileChange
	all := maps.Clone(a)
	maps.Copy(all, b)
	for _, name := range slices.Sorted(maps.Keys(all)) {
		switch x, y := a[name], b[name]; {
		case y == nil:
			changes = append(changes, FileChange{Path: name, Kind: Removed})
		case x == nil:
			changes = append(changes, FileChange{Path: name, Kind: Added})
		default:
			changes = appendChanged(changes, x, y, x.SHA256 == y.SHA256)
		}
	}
	return changes, nil
}

// readMembers describes each member after the index, by name.
func readMembers(ctx context.Context, file string) (map[string]*tree.Entry, error) {
	f, err := os.Open(file)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	r, err := bundle.NewReader(ctx, f)
	if err != nil {
		return nil, err
	}
	defer r.Close()
	members := map[string]*tree.Entry{}
	for {
		h, err := r.Next()
		if errors.Is(err, io.EOF) {
			return members, nil
		}
		if err != nil {
			return nil, err
		}
		if first := members[h.Linkname]; h.Typeflag == tar.TypeLink && first != nil {
			link := *first
			link.Path = h.Name
			members[h.Name] = &link
			continue
		}
		sum := sha256.New()
		if _, err := io.Copy(sum, r); err != nil {
			return nil, err
		}
		members[h.Name] = memberEntry(h, [sha256.Size]byte(sum.Sum(nil)))
	}
}

func memberEntry(h *tar.Header, sum [sha256.Size]byte) *tree.Entry {
	e := &tree.Entry{
		Path: h.Name, SHA256: sum, Target: h.Linkname,
		Type:  tree.Type(h.Typeflag), // Types are only compared with each other, so tar's own codes work.
		Major: uint32(h.Devmajor), Minor: uint32(h.Devminor),
		Mode: uint32(h.Mode), UID: uint32(h.Uid), GID: uint32(h.Gid), User: h.Uname, Group: h.Gname,
		ModTime: &tree.Time{Unix: h.ModTime.Unix()},
	}
	for _, key := range slices.Sorted(maps.Keys(h.PAXRecords)) {
		if name, ok := strings.CutPrefix(key, bundle.XattrPrefix); ok {
			e.Xattrs = append(e.Xattrs, tree.Xattr{Name: name, Value: []byte(h.PAXRecords[key])})
		}
	}
	return e
}
