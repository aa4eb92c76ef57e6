package debian

import (
	"archive/tar"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"io"
	"path"
	"slices"

	"github.com/nodebake/nodebake/internal/build/tree"
	"github.com/nodebake/nodebake/internal/cache"
	"github.com/nodebake/nodebake/manifests"
)

const (
	docDir = "/usr/share/doc/"
	// maxCopyright is the size of the largest copyright file that is read.
	maxCopyright = 8 << 20
)

// Copyrights returns the copyright file of each of the packages that has one, by the package's name.
func (db Database) Copyrights(packages []manifests.Package) (map[string]string, error) {
	files := map[string]string{}
	for _, p := range packages {
		e := db.View.Stat(db.Root + docDir + p.Name + "/copyright")
		if e == nil || e.Type != tree.File || e.Size > maxCopyright {
			continue
		}
		text, err := e.ReadAll()
		if err != nil {
			return nil, err
		}
		files[p.Name] = string(text)
	}
	return files, nil
}

// UnpackedCopyrights is Copyrights for a root from UnpackMounter, which lacks the links among the packages' documents. Debian's
// policy lets such a link lead only to a package of the same source, so its target is known if those all have the same file.
func (db Database) UnpackedCopyrights(packages []manifests.Package) (map[string]string, error) {
	files, err := db.Copyrights(packages)
	if err != nil {
		return nil, err
	}
	bySource := map[string][]string{}
	for _, p := range packages {
		source := cmp.Or(p.Source, p.Name)
		if text, ok := files[p.Name]; ok && !slices.Contains(bySource[source], text) {
			bySource[source] = append(bySource[source], text)
		}
	}
	for _, p := range packages {
		if texts := bySource[cmp.Or(p.Source, p.Name)]; len(texts) == 1 {
			files[p.Name] = texts[0]
		}
	}
	return files, nil
}

// LocalCopyrights is Copyrights for packages that are not installed. It follows a link from one of them to another.
func LocalCopyrights(ctx context.Context, c *cache.Cache, debs []LocalDeb) (map[string]string, error) {
	found := map[string]packedCopyright{}
	for _, d := range debs {
		// Finding the file may take decompressing the whole package, which would slow every rebuild.
		t, _, err := tree.Cached(ctx, c, cache.Key("copyright", d.Digest), func(out *tree.Builder) (err error) {
			out.Note, err = json.Marshal(d.findCopyright(ctx))
			return cmp.Or(err, context.Cause(ctx))
		})
		if err != nil {
			return nil, err
		}
		var packed packedCopyright
		if err := json.Unmarshal(t.Note, &packed); err != nil {
			return nil, err
		}
		found[d.Package] = packed
	}
	files := map[string]string{}
	for name, packed := range found {
		files[name] = string(found[cmp.Or(packed.SameAs, name)].Text)
	}
	return files, nil
}

// packedCopyright is a package's copyright file, or the name of the package that it links to for that.
type packedCopyright struct {
	Text   []byte
	SameAs string
}

// findCopyright finds nothing in a package that cannot be read. Reporting that is left to dpkg.
func (d LocalDeb) findCopyright(ctx context.Context) (found packedCopyright) {
	dir, errDone := docDir+d.Package, errors.New("done")
	_ = d.Files(func(h *tar.Header, content io.Reader) error {
		name := path.Join("/", h.Name)
		switch {
		case h.Typeflag == tar.TypeSymlink && name == dir:
			found.SameAs = path.Base(h.Linkname)
		case name != dir+"/copyright":
			return ctx.Err()
		case h.Typeflag == tar.TypeSymlink:
			found.SameAs = path.Base(path.Dir(h.Linkname))
		case h.Size <= maxCopyright:
			if text, err := io.ReadAll(content); err == nil {
				found.Text = text
			}
		}
		return errDone
	})
	return found
}
