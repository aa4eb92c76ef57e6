package describe

import (
	"io"

	"github.com/nodebake/nodebake/internal/build/tree"
	"github.com/nodebake/nodebake/internal/cache"
	"github.com/nodebake/nodebake/internal/spec/paths"
	"github.com/nodebake/nodebake/manifests"
)

// WriteFileList fills in the image's list of files, and puts its digest in m and in the image's copy of m.
// It changes the two entries in place, because a second merge of a large image would be too slow.
func WriteFileList(merged *tree.View, m *manifests.Manifest, c *cache.Cache) error {
	list, manifest := merged.Lstat(paths.FileList), merged.Lstat(manifests.ManifestPath)
	r, w := io.Pipe()
	defer r.Close()
	go func() { w.CloseWithError(merged.WriteList(w, list, manifest)) }()
	t, err := tree.Temporary(c, func(out *tree.Builder) error { return out.AddFile(tree.Entry{Path: paths.FileList}, r) })
	if err != nil {
		return err
	}
	setContent(list, t.Entries[len(t.Entries)-1])
	m.FileList = &manifests.FileList{Path: paths.FileList, SHA256: digest(list)}
	document, err := m.Marshal()
	if err != nil {
		return err
	}
	setContent(manifest, tree.NewFile(manifest.Path, manifest.Mode, document))
	return nil
}

func setContent(e *tree.Entry, from tree.Entry) {
	e.Size, e.SHA256, e.Data = from.Size, from.SHA256, from.Data
}
