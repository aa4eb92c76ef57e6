package tree

import (
	"encoding/hex"
	"io"
	"slices"

	"github.com/nodebake/nodebake/internal/spec/mtree"
)

var listedTypes = [...]mtree.Type{
	0: mtree.Socket, // which only a disk can hold

	Dir: mtree.Dir, File: mtree.File, Symlink: mtree.Symlink,
	CharDevice: mtree.CharDevice, BlockDevice: mtree.BlockDevice, FIFO: mtree.FIFO,
}

// Listed returns the entry as a list of files has it, except for its digest.
func (e *Entry) Listed() *mtree.Entry {
	l := &mtree.Entry{Path: e.Path, Type: listedTypes[e.Type], Mode: e.Mode, UID: e.UID, GID: e.GID}
	switch e.Type {
	case File:
		l.Size = e.Size
	case Symlink:
		l.Target = e.Target
	case CharDevice, BlockDevice:
		l.SetDevice(e.Major, e.Minor)
	}
	for _, x := range e.Xattrs {
		l.AddXattr(x.Name, x.Value)
	}
	return l
}

// WriteList writes the list of all files. It gives no digest for those that are unfinished.
func (v *View) WriteList(w io.Writer, unfinished ...*Entry) error {
	list := mtree.NewWriter(w)
	v.Walk("/", func(e *Entry) {
		l := e.Listed()
		if e.Type == File && !slices.Contains(unfinished, e) {
			l.SHA256 = hex.EncodeToString(e.SHA256[:])
		}
		list.Add(l)
	})
	return list.Flush()
}
