package layers

import (
	"encoding/hex"
	"io"

	"github.com/nodebake/nodebake/internal/build/tree"
	"github.com/nodebake/nodebake/internal/spec/paths"
	"github.com/nodebake/nodebake/manifests"
)

// fileListMode keeps the list from users, who could guess a short secret from its digest.
const fileListMode = 0o600

// recordFiles writes the list of files, and puts its digest in the manifest. It completes
// the two where they stand in the final merge, since a large image cannot afford a second one.
func (b *baker) recordFiles(view *tree.View) error {
	list, manifest := view.Lstat(paths.FileList), view.Lstat(manifests.ManifestPath)
	r, w := io.Pipe()
	defer r.Close()
	go func() { w.CloseWithError(view.WriteList(w, list, manifest)) }()
	t, err := tree.Temporary(b.cache, func(out *tree.Builder) error { return out.AddFile(tree.Entry{Path: paths.FileList}, r) })
	if err != nil {
		return err
	}
	setContent(list, t.Entries[len(t.Entries)-1])
	b.manifest.FileList = &manifests.FileList{Path: paths.FileList, SHA256: hex.EncodeToString(list.SHA256[:])}
	document, err := b.manifest.Marshal()
	setContent(manifest, tree.NewFile(manifest.Path, manifest.Mode, document))
	return err
}

func setContent(e *tree.Entry, from tree.Entry) {
	e.Size, e.SHA256, e.Data = from.Size, from.SHA256, from.Data
}
