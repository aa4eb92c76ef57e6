package osv

import (
	"bytes"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/klauspost/compress/zip"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/nodebake/nodebake/internal/cache"
	"github.com/nodebake/nodebake/internal/limit"
)

var errNoRecords = errors.New("it has no OSV record; want JSON files, or a zip archive of them")

// contents is an open source.
type contents struct {
	files    []file
	archives []io.Closer
	isDir    bool
	// archiveSums has the digest of each archive, by its path in the source.
	archiveSums map[string]string
}

// file is a JSON file on the disk or in an archive.
type file struct {
	// name is the path in the source.
	name string
	// Either member or hostPath is set.
	member   *zip.File
	hostPath string
	// sum is the digest of a file on the disk, once it has been read.
	sum string
}

// open lists the JSON files in a directory with all its archives, in one archive, or just one JSON file.
func open(root string) (*contents, error) {
	info, err := os.Stat(root)
	if err != nil {
		return nil, err
	}
	c := &contents{isDir: info.IsDir(), archiveSums: map[string]string{}}
	if !c.isDir && !info.Mode().IsRegular() {
		return nil, errors.New("it is neither a directory nor a regular file")
	}
	if c.isDir {
		err = c.addDir(root)
	} else if err = c.addArchive(root, ""); errors.Is(err, zip.ErrFormat) && !hasZipMagic(root) {
		c.addJSON(root, "")
		err = nil
	}
	if err != nil {
		c.close()
		return nil, err
	}
	return c, nil
}

func hasZipMagic(name string) bool {
	f, err := os.Open(name)
	if err != nil {
		return false
	}
	defer f.Close()
	var magic [2]byte
	_, _ = io.ReadFull(f, magic[:])
	return string(magic[:]) == "PK"
}

func (c *contents) addDir(root string) error {
	return fs.WalkDir(os.DirFS(root), ".", func(name string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return err
		case entry.IsDir() && name != "." && isHidden(name):
			return fs.SkipDir
		case entry.IsDir() || isHidden(name):
		case hasExtension(name, ".json"):
			c.addJSON(filepath.Join(root, name), name)
		case hasExtension(name, ".zip"):
			return within(name, c.addArchive(filepath.Join(root, name), name))
		}
		return nil
	})
}

// isHidden matches .git, and the files in which macOS keeps attributes.
func isHidden(name string) bool { return strings.HasPrefix(path.Base(name), ".") }

func hasExtension(name, extension string) bool { return strings.EqualFold(path.Ext(name), extension) }

// within names the file in a source that an error is about.
func within(name string, err error) error {
	if err == nil || name == "" {
		return err
	}
	return fmt.Errorf("%s: %w", name, err)
}

func (c *contents) addJSON(hostPath, name string) {
	c.files = append(c.files, file{name: name, hostPath: hostPath})
}

func (c *contents) addArchive(hostPath, name string) error {
	archive, err := zip.OpenReader(hostPath)
	if err != nil {
		return err
	}
	c.archives = append(c.archives, archive)
	var size uint64
	for _, member := range archive.File {
		size += min(member.UncompressedSize64, limit.Content)
		if hasExtension(member.Name, ".json") && !isHidden(member.Name) && !member.FileInfo().IsDir() {
			c.files = append(c.files, file{name: path.Join(name, member.Name), member: member})
		}
	}
	if size >= limit.Content {
		return limit.ErrContent
	}
	blob, err := cache.HashFile(hostPath)
	c.archiveSums[name] = blob.SHA256
	return err
}

func (c *contents) close() {
	for _, archive := range c.archives {
		archive.Close()
	}
}

// digest is Data.SHA256. Every file must have been read.
func (c *contents) digest() string {
	sums := maps.Clone(c.archiveSums)
	for _, f := range c.files {
		if f.member == nil {
			sums[f.name] = f.sum
		}
	}
	if !c.isDir {
		return sums[""]
	}
	sum := sha256.New()
	for _, name := range slices.Sorted(maps.Keys(sums)) {
		fmt.Fprintf(sum, "%s  %s\n", sums[name], name)
	}
	return hex.EncodeToString(sum.Sum(nil))
}

func (f *file) open() (io.ReadCloser, error) {
	if f.member != nil {
		return f.member.Open()
	}
	return os.Open(f.hostPath)
}

// reader keeps its buffers from one file to the next.
type reader struct {
	content bytes.Buffer
	text    []byte
}

func (r *reader) parse(f *file, wanted map[Package]bool) ([]record, error) {
	from, err := f.open()
	if err != nil {
		return nil, err
	}
	defer from.Close()
	r.content.Reset()
	if _, err := r.content.ReadFrom(io.LimitReader(from, limit.Document+1)); err != nil {
		return nil, err
	}
	if r.content.Len() > limit.Document {
		return nil, limit.ErrDocument
	}
	if f.member == nil {
		f.sum = fmt.Sprintf("%x", sha256.Sum256(r.content.Bytes()))
	}
	r.text, _, err = transform.Append(unicode.BOMOverride(transform.Nop), r.text[:0], r.content.Bytes())
	if err != nil {
		return nil, err
	}
	return parseFile(string(r.text), wanted)
}
