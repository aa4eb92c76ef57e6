package drift

import (
	"bytes"
	"os"
	"path"
	"path/filepath"
	"slices"
	"testing"

	"github.com/nodebake/nodebake/internal/spec/mtree"
)

// Only the directory that lost an entry is touched, so the walk trusts all those above and beside it.
func TestARemovalIsFoundAmongTrustedDirectories(t *testing.T) {
	dirs := []string{"/", "/usr", "/usr/lib", "/usr/lib/a", "/usr/lib/a/first", "/usr/lib/a/last", "/usr/lib/b", "/usr/share"}
	files := []string{"/usr/lib/a/first/only", "/usr/lib/a/last/only", "/usr/lib/a/g", "/usr/lib/b/first", "/usr/lib/b/last", "/usr/lib/z", "/usr/share/z"}
	all := slices.SortedFunc(slices.Values(slices.Concat(dirs, files)), mtree.ComparePaths)

	for _, gone := range all[1:] {
		t.Run(gone, func(t *testing.T) {
			root := t.TempDir()
			var list bytes.Buffer
			writer := mtree.NewWriter(&list)
			for _, p := range all {
				if slices.Contains(dirs, p) {
					must(t, os.MkdirAll(filepath.Join(root, p), 0o755))
				} else {
					must(t, os.WriteFile(filepath.Join(root, p), nil, 0o644))
				}
				f, err := stat(filepath.Join(root, p), p)
				must(t, err)
				writer.Add(f.Entry)
			}
			must(t, writer.Flush())
			must(t, os.RemoveAll(filepath.Join(root, gone)))

			w := &walker{root: root, thoroughness: trustDirs, stat: func(hostPath, p string) (file, error) {
				f, err := stat(hostPath, p)
				f.untouched = p != path.Dir(gone)
				return f, err
			}}
			must(t, w.run(t.Context(), mtree.NewReader(&list)))
			if len(w.changes) != 1 || w.changes[0].Path() != gone || w.changes[0].Now != nil {
				t.Errorf("the changes are %v, want only that %s is missing", w.changes, gone)
			}
		})
	}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
