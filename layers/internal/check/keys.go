package check

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"slices"
	"strings"

	"github.com/nodebake/nodebake/internal/build/secretscan"
	"github.com/nodebake/nodebake/internal/build/tree"
	"github.com/nodebake/nodebake/internal/spec/mtree"
	"github.com/nodebake/nodebake/layers/internal/debian"
	"github.com/nodebake/nodebake/layers/internal/layer"
)

// maxGeneratedKey bounds the files that every build searches. Larger generated ones are caches and databases.
const maxGeneratedKey = 64 << 10

// NoGeneratedKeys rejects a key that a package's script generated and that is still in the image, unless the image allows it.
// Such a key cannot simply be removed, because most services do not start without theirs.
func NoGeneratedKeys(ctx context.Context, stack layer.Stack, view *tree.View) error {
	list, err := view.ReadFile(secretscan.AllowedPath)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	allowed, err := secretscan.ParseAllowed(list)
	if err != nil {
		return err
	}
	var scanner secretscan.Scanner
	var keys []string
	for e := range stack.Only(layer.Base).Entries() {
		if !mayBeGenerated(e, view) {
			continue
		}
		what, err := scanner.ScanFile(ctx, secretscan.File{Path: e.Path, Open: func() (io.ReadCloser, error) { return e.Open() }})
		if err != nil {
			return err
		}
		if secretscan.IsKey(what) && !allowed.Match(e.Path) {
			keys = append(keys, e.Path)
		}
	}
	if len(keys) == 0 {
		return nil
	}
	// The files of a package that was built just now have no times of their own either.
	shipped, err := debian.Database{View: view}.Files(func(string) bool { return true })
	if err != nil {
		return err
	}
	var generated []string
	for _, key := range keys {
		// A package may name /lib or /bin, which lead into /usr.
		if !slices.Contains(shipped, key) && !slices.Contains(shipped, strings.TrimPrefix(key, "/usr")) {
			generated = append(generated, mtree.Printable(key))
		}
	}
	if len(generated) == 0 {
		return nil
	}
	return fmt.Errorf("a package generated a key during the build, which every node would share: %s; "+
		"remove it in a run script and let each node make its own, or name it in the image's %s",
		strings.Join(generated, ", "), secretscan.AllowedPath)
}

// mayBeGenerated reports whether e is a small file that has no time of its own, and that view has unchanged.
func mayBeGenerated(e *tree.Entry, view *tree.View) bool {
	if e.Type != tree.File || e.Size == 0 || e.Size > maxGeneratedKey || e.Seconds() != tree.Epoch {
		return false
	}
	final := view.Lstat(e.Path)
	return final != nil && final.SHA256 == e.SHA256
}
