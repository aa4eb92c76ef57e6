package layers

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
)

// bundleContent is all that goes into a bundle.
type bundleContent struct {
	index        bundle.Index
	repositories []tree.Entry
	debs         []debFile
	view         *tree.View
	images       []*imagestore.Archive
}

// inputs digests every field, without reading any content.
func (c *bundleContent) inputs() string {
	inputs := []any{c.index, tree.Digest(&tree.Tree{Entries: c.repositories}), tree.Digest(c.view.Tree())}
	for _, d := range c.debs {
		inputs = append(inputs, d.sha256)
	}
	for _, archive := range c.images {
		inputs = append(inputs, archive.Key())
	}
	return cache.Key(inputs...)
}

func (c *bundleContent) write(ctx context.Context, to io.Writer, advance func(int64)) (err error) {
	out, err := bundle.NewWriter(to, c.index, time.Unix(tree.Epoch, 0))
	if err != nil {
		return err
	}
	w := &memberWriter{ctx: ctx, out: out, advance: advance, linked: map[uint32]string{}}
	if err := c.writeMembers(ctx, w); err != nil {
		_ = out.Close()
		return err
	}
	return out.Close()
}

func (c *bundleContent) writeMembers(ctx context.Context, w *memberWriter) error {
	agent := *c.view.Stat(paths.Agent)
	agent.LinkID = 0
	if err := w.entry(bundle.AgentMember, agent); err != nil {
		return err
	}
	for _, e := range c.repositories {
		if err := w.entry(bundle.AptMembers+e.Path[1:], e); err != nil {
			return err
		}
	}
	for _, d := range c.debs {
		info, err := os.Stat(d.Path)
		if err == nil {
			err = w.entry(bundle.DebMembers+d.Package+".deb", tree.Entry{Type: tree.File, Mode: 0o644, Size: info.Size(), Data: tree.Data{File: d.Path}})
		}
		if err != nil {
			return err
		}
		if copied, err := cache.HashFile(d.Path); err != nil || copied.SHA256 != d.sha256 {
			return &cache.DamagedError{File: d.Path, Err: cmp.Or(err, cache.ErrChecksum)}
		}
	}
	for _, e := range c.view.Tree().Entries {
		if e.Path == "/" || e.Path == paths.Agent || slices.Contains(mergedUsr(), e.Path) {
			continue
		}
		if err := w.entry(bundle.RootMembers+e.Path[1:], e); err != nil {
			return fmt.Errorf("%s: %w", e.Path, err)
		}
	}
	for _, archive := range c.images {
		name := bundle.ImagesMember
		if archive.KeepLayers {
			name = bundle.KeptImagesMember
		}
		if err := w.out.Start(name, 0o644, archive.Size()); err != nil {
			return err
		}
		if err := archive.Write(ctx, w); err != nil {
			return err
		}
	}
	return nil
}

// memberWriter turns entries into members, and reports on their content.
type memberWriter struct {
	ctx     context.Context
	out     *bundle.Writer
	advance func(int64)
	// linked has the first name of each file with several.
	linked map[uint32]string
}

func (w *memberWriter) Write(p []byte) (int, error) {
	if w.ctx.Err() != nil {
		return 0, context.Cause(w.ctx)
	}
	w.advance(int64(len(p)))
	return w.out.Write(p)
}

func (w *memberWriter) entry(name string, e tree.Entry) error {
	h := &tar.Header{
		Name: name, Mode: int64(e.Mode), Uid: int(e.UID), Gid: int(e.GID), Uname: e.User, Gname: e.Group, ModTime: time.Unix(e.Seconds(), 0),
		Linkname: e.Target, Devmajor: int64(e.Major), Devminor: int64(e.Minor), PAXRecords: map[string]string{},
		Typeflag: map[tree.Type]byte{
			tree.Dir: tar.TypeDir, tree.File: tar.TypeReg, tree.Symlink: tar.TypeSymlink,
			tree.CharDevice: tar.TypeChar, tree.BlockDevice: tar.TypeBlock, tree.FIFO: tar.TypeFifo,
		}[e.Type],
	}
	for _, x := range e.Xattrs {
		h.PAXRecords[bundle.XattrPrefix+x.Name] = string(x.Value)
	}
	switch first := w.linked[e.LinkID]; {
	case e.Type == tree.Dir:
		h.Name += "/"
	case e.Type != tree.File:
	case first != "":
		h.Typeflag, h.Linkname = tar.TypeLink, first
	default:
		if h.Size = e.Size; e.LinkID != 0 {
			w.linked[e.LinkID] = name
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
