// Package bundlefile writes a bundle, in the format that package bundle defines.
package bundlefile

import (
	"archive/tar"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"time"

	"github.com/nodebake/nodebake/internal/build/imagestore"
	"github.com/nodebake/nodebake/internal/build/tree"
	"github.com/nodebake/nodebake/internal/cache"
	"github.com/nodebake/nodebake/internal/spec/bundle"
	"github.com/nodebake/nodebake/internal/spec/paths"
	"github.com/nodebake/nodebake/layers/internal/debian"
	"github.com/nodebake/nodebake/layers/internal/layer"
)

// mergedUsr are the links into /usr that every machine has.
var mergedUsr = []string{"/bin", "/lib", "/lib64", "/sbin"}

// Merge merges a bundle's layers over those links, so that /lib/x replaces /usr/lib/x as it does in an image.
func Merge(stack layer.Stack) (*tree.View, error) {
	var links []tree.Entry
	for _, name := range mergedUsr {
		links = append(links, tree.NewSymlink(name, "usr"+name))
	}
	machine, err := (&layer.Layer{Name: "the machine"}).With(links...)
	if err != nil {
		return nil, err
	}
	return append(layer.Stack{machine}, stack...).View()
}

// Content is all that goes into a bundle.
type Content struct {
	Index bundle.Index
	// Sources are the files that configure the machine's apt.
	Sources []tree.Entry
	Debs    []debian.LocalDeb
	// Files is the result of Merge.
	Files  *tree.View
	Images []*imagestore.Archive
}

// Key is a digest of every field. It reads no file's content.
func (c *Content) Key() string {
	inputs := []any{c.Index, tree.Digest(&tree.Tree{Entries: c.Sources}), tree.Digest(c.Files.Tree())}
	for _, d := range c.Debs {
		inputs = append(inputs, d.Digest)
	}
	for _, archive := range c.Images {
		inputs = append(inputs, archive.Key())
	}
	return cache.Key(inputs...)
}

// Write writes the bundle, and calls advance with the size of each piece of content.
func (c *Content) Write(ctx context.Context, to io.Writer, advance func(int64)) error {
	out, err := bundle.NewWriter(to, c.Index, time.Unix(tree.Epoch, 0))
	if err != nil {
		return err
	}
	if err := c.writeMembers(&memberWriter{ctx: ctx, out: out, advance: advance, firstNames: map[uint32]string{}}); err != nil {
		_ = out.Close()
		return err
	}
	return out.Close()
}

func (c *Content) writeMembers(w *memberWriter) error {
	agent := *c.Files.Stat(paths.Agent)
	agent.LinkID = 0
	if err := w.entry(bundle.AgentMember, agent); err != nil {
		return err
	}
	for _, e := range c.Sources {
		if err := w.entry(bundle.AptMembers+e.Path[1:], e); err != nil {
			return err
		}
	}
	for _, d := range c.Debs {
		if err := w.deb(d); err != nil {
			return err
		}
	}
	for _, e := range c.Files.Tree().Entries {
		if e.Path == "/" || e.Path == paths.Agent || slices.Contains(mergedUsr, e.Path) {
			continue
		}
		if err := w.entry(bundle.RootMembers+e.Path[1:], e); err != nil {
			return fmt.Errorf("%s: %w", e.Path, err)
		}
	}
	for _, archive := range c.Images {
		if err := w.images(archive); err != nil {
			return err
		}
	}
	return nil
}

// memberWriter writes a bundle's members, and reports progress on their content.
type memberWriter struct {
	ctx     context.Context
	out     *bundle.Writer
	advance func(int64)
	// firstNames has the first member of each file with hard links.
	firstNames map[uint32]string
}

func (w *memberWriter) Write(p []byte) (int, error) {
	if w.ctx.Err() != nil {
		return 0, context.Cause(w.ctx)
	}
	w.advance(int64(len(p)))
	return w.out.Write(p)
}

func (w *memberWriter) deb(d debian.LocalDeb) error {
	info, err := os.Stat(d.Path)
	if err != nil {
		return err
	}
	file := tree.Entry{Type: tree.File, Mode: 0o644, Size: info.Size(), Data: tree.Data{File: d.Path}}
	if err := w.entry(bundle.DebMembers+d.Package+".deb", file); err != nil {
		return err
	}
	// Unlike a tree's data, this file has no checksums that reading it would check.
	if copied, err := cache.HashFile(d.Path); err != nil || copied.SHA256 != d.Digest {
		return &cache.CorruptError{File: d.Path, Err: cmp.Or(err, cache.ErrChecksum)}
	}
	return nil
}

func (w *memberWriter) images(archive *imagestore.Archive) error {
	name := bundle.ImagesMember
	if archive.KeepLayers {
		name = bundle.KeptImagesMember
	}
	if err := w.out.Start(name, 0o644, archive.Size()); err != nil {
		return err
	}
	return archive.Write(w.ctx, w)
}

var tarTypes = map[tree.Type]byte{
	tree.Dir: tar.TypeDir, tree.File: tar.TypeReg, tree.Symlink: tar.TypeSymlink,
	tree.CharDevice: tar.TypeChar, tree.BlockDevice: tar.TypeBlock, tree.FIFO: tar.TypeFifo,
}

func (w *memberWriter) entry(name string, e tree.Entry) error {
	h := &tar.Header{
		Name: name, Typeflag: tarTypes[e.Type], Mode: int64(e.Mode), ModTime: time.Unix(e.Seconds(), 0),
		Uid: int(e.UID), Gid: int(e.GID), Uname: e.User, Gname: e.Group,
		Linkname: e.Target, Devmajor: int64(e.Major), Devminor: int64(e.Minor), PAXRecords: map[string]string{},
	}
	for _, x := range e.Xattrs {
		h.PAXRecords[bundle.XattrPrefix+x.Name] = string(x.Value)
	}
	switch first := w.firstNames[e.LinkID]; {
	case e.Type == tree.Dir:
		h.Name += "/"
	case e.Type == tree.File && first != "":
		h.Typeflag, h.Linkname = tar.TypeLink, first
	case e.Type == tree.File:
		h.Size = e.Size
		if e.LinkID != 0 {
			w.firstNames[e.LinkID] = name
		}
	}
	if err := w.out.WriteHeader(h); err != nil || h.Size == 0 {
		return err
	}
	content, err := e.Open()
	if err != nil {
		return err
	}
	_, err = io.Copy(w, content)
	return errors.Join(err, content.Close())
}
