package mtree

import (
	"bufio"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"path"
	"strings"
	"sync"
)

const (
	// maxLine has room for as many xattrs of 64 KiB as ext4 gives one file.
	maxLine = 32 << 20
	maxPath = 16 << 10
)

// Reader reads a list: what a Writer wrote, or the lines of Entry.String.
type Reader struct {
	lines     *bufio.Scanner
	number    int
	dir, last string
	defaults  Entry
}

// NewReader reads from r as it goes.
func NewReader(r io.Reader) *Reader {
	lines := bufio.NewScanner(r)
	lines.Buffer(make([]byte, 64<<10), maxLine)
	return &Reader{lines: lines, dir: "/"}
}

// Open is NewReader for a list that must have a digest, which it checks first.
func Open(ctx context.Context, r io.ReadSeeker, want string) (*Reader, error) {
	sum, err := Digest(ctx, r)
	if err != nil {
		return nil, err
	}
	if sum != want {
		return nil, fmt.Errorf("it has the digest %s, and the manifest says %s", sum, want)
	}
	_, err = r.Seek(0, io.SeekStart)
	return NewReader(r), err
}

// Digest returns the SHA-256 of r's content, as an Entry holds it.
func Digest(ctx context.Context, r io.Reader) (string, error) {
	h, buffer := sha256.New(), buffers.Get().(*[bufferSize]byte)
	defer buffers.Put(buffer)
	for ctx.Err() == nil {
		n, err := r.Read(buffer[:])
		h.Write(buffer[:n])
		if errors.Is(err, io.EOF) {
			return hex.EncodeToString(h.Sum(nil)), nil
		}
		if err != nil {
			return "", err
		}
	}
	return "", context.Cause(ctx)
}

const bufferSize = 256 << 10

// buffers saves allocating one for each of many small files.
var buffers = sync.Pool{New: func() any { return new([bufferSize]byte) }}

// Next returns the next entry, or nil after the last.
func (r *Reader) Next() (*Entry, error) {
	for r.lines.Scan() {
		r.number++
		e, err := r.parse(r.lines.Text())
		if err != nil {
			return nil, lineError(r.number, err)
		}
		if e != nil {
			return e, nil
		}
	}
	if err := r.lines.Err(); err != nil {
		return nil, lineError(r.number+1, err)
	}
	return nil, nil
}

func lineError(number int, err error) error {
	return fmt.Errorf("line %d of the list of files: %w", number, err)
}

// parse returns nil for a line that describes no entry.
func (r *Reader) parse(line string) (*Entry, error) {
	word, keywords, _ := strings.Cut(line, " ")
	switch {
	case word == "" || word[0] == '#':
		return nil, nil
	case word == "/set":
		return nil, r.defaults.setKeywords(keywords)
	case word == "..":
		r.dir = path.Dir(r.dir)
		return nil, nil
	}
	e := r.defaults
	name, err := unescape(word)
	if err := errors.Join(err, e.setKeywords(keywords)); err != nil {
		return nil, err
	}
	if strings.Contains(name, "/") {
		e.Path = path.Join("/", name)
	} else {
		e.Path = path.Join(r.dir, name)
		if e.Type == Dir {
			r.dir = e.Path
		}
	}
	switch {
	case len(e.Path) > maxPath:
		return nil, fmt.Errorf("the path is longer than %d bytes", maxPath)
	case ComparePaths(e.Path, r.last) <= 0:
		return nil, fmt.Errorf("%q is out of order", e.Path)
	}
	r.last = e.Path
	return &e, nil
}
