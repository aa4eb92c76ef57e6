package mtree

import (
	"bufio"
	"io"
	"path"
)

// Writer writes a list in mtree's short form, in which a directory's line enters it and ".." leaves it.
type Writer struct {
	w        *bufio.Writer
	dir      string
	defaults Entry
}

// NewWriter starts a list.
func NewWriter(w io.Writer) *Writer {
	l := &Writer{w: bufio.NewWriterSize(w, 256<<10), dir: "/", defaults: Entry{Type: File, Mode: 0o644}}
	_, _ = l.w.WriteString("#mtree\n/set type=file mode=0644 uid=0 gid=0\n")
	return l
}

// Add takes the root first, and then every entry in the order of ComparePaths. Flush reports any error.
func (l *Writer) Add(e *Entry) {
	line, name := l.w.AvailableBuffer(), "."
	if e.Path != "/" {
		name = escape(path.Base(e.Path))
		for !IsBelow(e.Path, l.dir) {
			line = append(line, "..\n"...)
			l.dir = path.Dir(l.dir)
		}
	}
	if e.Type == Dir {
		l.dir = e.Path
	}
	_, _ = l.w.Write(append(e.appendKeywords(append(line, name...), &l.defaults), '\n'))
}

// Flush ends the list.
func (l *Writer) Flush() error { return l.w.Flush() }
