package verify

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"slices"

	"github.com/nodebake/nodebake/builder/internal/ext4"
	"github.com/nodebake/nodebake/internal/build/imagestore"
	"github.com/nodebake/nodebake/internal/build/secretscan"
	"github.com/nodebake/nodebake/internal/build/tree"
	"github.com/nodebake/nodebake/internal/spec/mtree"
	"github.com/nodebake/nodebake/internal/usage"
)

func checkNoSecrets(ctx context.Context, root *ext4.FS, allowed mtree.Patterns) (string, error) {
	list, err := root.ReadFile(secretscan.AllowedPath)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return "", err
	}
	found, err := newSecrets(list, allowed)
	if err != nil {
		return "", err
	}
	if err := secretscan.ScanAll(ctx, walkFiles(ctx, root), found.add); err != nil {
		return "", err
	}
	return found.result()
}

// walkFiles leaves out the container images, which are what their registry serves to anyone who may pull them.
func walkFiles(ctx context.Context, root *ext4.FS) secretscan.Walk {
	return func(dir string, visit func(secretscan.File) error) error {
		if _, err := root.Stat(dir); errors.Is(err, fs.ErrNotExist) {
			return nil
		}
		return root.Walk(ctx, dir, func(info *ext4.Info) error {
			if info.Path == imagestore.Root {
				return fs.SkipDir
			}
			if info.Type != tree.File || info.Size == 0 {
				return nil
			}
			return visit(secretscan.File{Path: info.Path, Open: func() (io.ReadCloser, error) { return info.Open() }})
		})
	}
}

// secrets sorts what a scan finds by whether it is allowed.
type secrets struct {
	allowed           mtree.Patterns
	refused, accepted findings
}

// newSecrets takes the content of secretscan.AllowedPath, and the patterns that the user gave.
func newSecrets(list []byte, given mtree.Patterns) (*secrets, error) {
	listed, err := secretscan.ParseAllowed(list)
	return &secrets{allowed: slices.Concat(listed, given)}, err
}

func (s *secrets) add(path, what string) {
	finding := mtree.Printable(path) + " holds " + what
	if s.allowed.Match(path) {
		s.accepted.add(finding)
		return
	}
	s.refused.add(finding)
}

func (s *secrets) result() (string, error) {
	if s.refused.count > 0 {
		err := fmt.Errorf("%w\n  if that is on purpose, list the file in the image's %s, or allow it for this check",
			&s.refused, secretscan.AllowedPath)
		return "", usage.WithHint(err, usage.AllowSecrets)
	}
	if s.accepted.count > 0 {
		return "only those that are allowed: " + s.accepted.Error(), nil
	}
	return "no private key, password, token or credential", nil
}
