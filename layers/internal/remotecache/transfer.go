package remotecache

import (
	"context"
	"crypto/rand"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"

	"github.com/klauspost/compress/zstd"

	"github.com/nodebake/nodebake/internal/build/oci"
	"github.com/nodebake/nodebake/internal/build/secretscan"
	"github.com/nodebake/nodebake/internal/build/tree"
	"github.com/nodebake/nodebake/internal/cache"
	"github.com/nodebake/nodebake/internal/spec/mtree"
)

func (c *Cache) pull(ctx context.Context, a oci.Artifact, out *tree.Builder) error {
	packed, err := c.oci.PullArtifact(ctx, a)
	if err != nil {
		return err
	}
	defer packed.Close()
	r, err := zstd.NewReader(packed, zstd.WithDecoderMaxWindow(128<<20))
	if err != nil {
		return err
	}
	defer r.Close()
	// A tag that was moved to another tree would otherwise give a wrong image.
	tag := make([]byte, len(a.Tag))
	if _, err := io.ReadFull(r, tag); err != nil || string(tag) != a.Tag {
		return errors.New("its tag leads to something else")
	}
	return out.Receive(ctx, r)
}

// push uploads a tree. A registry ignores the upload of a digest that it already has, even if its copy is
// corrupt, so with replace the blob ends in random bytes, which zstd's readers skip.
func (c *Cache) push(ctx context.Context, a oci.Artifact, t *tree.Tree, replace bool) error {
	if err := checkNoSecrets(ctx, t); err != nil {
		return err
	}
	dir, err := c.local.TempDir("push")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	f, err := os.Create(filepath.Join(dir, "tree"))
	if err != nil {
		return err
	}
	defer f.Close()
	w, err := zstd.NewWriter(f)
	if err != nil {
		return err
	}
	_, err = io.WriteString(w, a.Tag)
	if err := errors.Join(err, t.Send(ctx, w), w.Close()); err != nil {
		return err
	}
	if replace {
		if _, err := f.Write(skippableFrame(rand.Text())); err != nil {
			return err
		}
	}
	blob, err := cache.HashFile(f.Name())
	if err != nil {
		return err
	}
	return c.oci.PushArtifact(ctx, a, blob)
}

// skippableFrame is defined in RFC 8878, section 3.1.2.
func skippableFrame(content string) []byte {
	const magic = 0x184D2A50
	header := binary.LittleEndian.AppendUint32(binary.LittleEndian.AppendUint32(nil, magic), uint32(len(content)))
	return append(header, content...)
}

// checkNoSecrets rejects a tree that holds a secret, even one that the image allows: more people can read a shared cache.
func checkNoSecrets(ctx context.Context, t *tree.Tree) error {
	walk := func(dir string, visit func(secretscan.File) error) error {
		for i := range t.Entries {
			e := &t.Entries[i]
			if e.Type != tree.File || e.Size == 0 || !mtree.IsBelow(e.Path, dir) {
				continue
			}
			if err := visit(secretscan.File{Path: e.Path, Open: func() (io.ReadCloser, error) { return e.Open() }}); err != nil {
				return err
			}
		}
		return nil
	}
	var found []string
	report := func(name, what string) { found = append(found, mtree.Printable(name)+" holds "+what) }
	if err := secretscan.ScanAll(ctx, walk, report); err != nil {
		return err
	}
	switch len(found) {
	case 0:
		return nil
	case 1:
		return fmt.Errorf("%s, and a layer with a secret is never sent", found[0])
	}
	return fmt.Errorf("%s (and %d more), and a layer with a secret is never sent", found[0], len(found)-1)
}
