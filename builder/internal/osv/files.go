package osv

import (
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

	"github.com/nodebake/nodebake/internal/cache"
	"github.com/nodebake/nodebake/internal/limit"
)

var errNoRecords = errors.New("it has no OSV record; want JSON files, or a zip archive of them")

// contents is an open source.
type contents struct {
	files    []file
	archives []io.Closer
	isDir    bool
	// sums has the files on the disk, by their paths in the source. That of a JSON file is known once it has been parsed.
	sums map[string]*string
}

// file is a JSON file on the disk or in an archive.
type file struct {
	name string
	open func() (io.ReadCloser, error)
	// sum, if set, gets the file's digest.
	sum *string
}

// open lists the JSON files in a directory with all its archives, in one archive, or just one JSON file.
func open(root string) (*contents, error) {
	info, err := os.Stat(root)
	if err != nil {
		return nil, err
	}
	c := &contents{isDir: info.IsDir(), sums: map[string]*string{}}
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
	c.sums[name] = new(string)
	c.files = append(c.files, file{name, func() (io.ReadCloser, error) { return os.Open(hostPath) }, c.sums[name]})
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
			c.files = append(c.files, file{name: path.Join(name, member.Name), open: member.Open})
		}
	}
	if size >= limit.Content {
		return limit.ErrContent
	}
	blob, err := cache.HashFile(hostPath)
	c.sums[name] = &blob.SHA256
	return err
}

func (c *contents) close() {
	for _, archive := range c.archives {
		archive.Close()
	}
}

// digest is Data.SHA256. Every file must have been parsed.
func (c *contents) digest() string {
	if !c.isDir {
		return *c.sums[""]
	}
	sum := sha256.New()
	for _, name := range slices.Sorted(maps.Keys(c.sums)) {
		fmt.Fprintf(sum, "%s  %s\n", *c.sums[name], name)
	}
	return hex.EncodeToString(sum.Sum(nil))
}

func (f file) parse(wanted map[Package]bool) ([]record, error) {
	r, err := f.open()
	if err != nil {
		return nil, within(f.name, err)
	}
	defer r.Close()
	data, err := limit.ReadAll(r)
	if err != nil {
		return nil, within(f.name, err)
	}
	if f.sum != nil {
		*f.sum = fmt.Sprintf("%x", sha256.Sum256(data))
	}
	records, err := parseFile(data, wanted)
	return records, within(f.name, err)
}
