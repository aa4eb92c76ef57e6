package apt

import (
	"archive/tar"
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"os"
	"path"
	"slices"
	"strconv"
	"strings"

	"github.com/nodebake/nodebake/internal/build/decompress"
)

const (
	arMagic = "!<arch>\n"
	// maxControl bounds a control file; the largest real ones are tens of kilobytes.
	maxControl = 4 << 20
	// maxData bounds a package's files. Their size must fit in the ten digits of an arHeader.
	maxData = 9 << 30
)

// arHeader precedes each member of a .deb file; see ar(5) and deb(5).
type arHeader struct {
	Name     [16]byte
	ModTime  [12]byte
	UID, GID [6]byte
	Mode     [8]byte
	Size     [10]byte
	End      [2]byte
}

// Deb is a package's file.
type Deb struct {
	Control
	Path string
	// Stanza is the whole control file, and MD5Sums the list of its files' digests, if it has one.
	Stanza, MD5Sums []byte
	// Conffiles and Triggers are the control files of those names, if it has them.
	Conffiles, Triggers []byte
	// HasScripts says whether dpkg runs any script of the package's.
	HasScripts bool

	data     arHeader
	dataAt   int64 // where data's header is
	dataSize int64
}

// OpenDeb reads a package's control file.
func OpenDeb(file string) (*Deb, error) {
	f, err := os.Open(file)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	d := &Deb{Path: file}
	if err := d.read(f); err != nil {
		return nil, fmt.Errorf("not a Debian package: %w", err)
	}
	return d, nil
}

func (d *Deb) read(f *os.File) error {
	magic := make([]byte, len(arMagic))
	if _, err := io.ReadFull(f, magic); err != nil || string(magic) != arMagic {
		return errors.New("it is not an ar archive")
	}
	for at := int64(len(arMagic)); ; {
		var h arHeader
		headerSize := int64(binary.Size(h))
		if err := binary.Read(io.NewSectionReader(f, at, headerSize), binary.BigEndian, &h); err != nil {
			return errors.New("it has no data.tar")
		}
		size, err := strconv.ParseInt(strings.TrimSpace(string(h.Size[:])), 10, 64)
		if err != nil || size < 0 {
			return errors.New("a member has no size")
		}
		switch {
		case bytes.HasPrefix(h.Name[:], []byte("control.tar")):
			if err := d.readControl(io.NewSectionReader(f, at+headerSize, size)); err != nil {
				return err
			}
		case bytes.HasPrefix(h.Name[:], []byte("data.tar")):
			if d.Package == "" {
				return errors.New("it has no control file")
			}
			d.data, d.dataAt, d.dataSize = h, at, size
			return nil
		}
		at += headerSize + size + size%2
	}
}

var maintainerScripts = []string{"preinst", "postinst", "prerm", "postrm"}

// readControl reads the member control.tar.
func (d *Deb) readControl(member io.Reader) error {
	files := map[string]*[]byte{"control": &d.Stanza, "conffiles": &d.Conffiles, "triggers": &d.Triggers}
	err := walkTar(member, func(h *tar.Header, content io.Reader) (err error) {
		switch name := path.Clean(h.Name); {
		case name == "md5sums" && h.Size <= maxControl:
			d.MD5Sums, err = io.ReadAll(content)
		case files[name] != nil && h.Size <= maxControl:
			*files[name], err = io.ReadAll(content)
		case files[name] != nil:
			err = fmt.Errorf("it is larger than %d MiB", maxControl>>20)
		case slices.Contains(maintainerScripts, name):
			d.HasScripts = true
		}
		return err
	})
	if err != nil {
		return fmt.Errorf("read its control file: %w", err)
	}
	stanzas, err := ParseControl(d.Stanza)
	if err != nil {
		return fmt.Errorf("parse its control file: %w", err)
	}
	if len(stanzas) > 0 {
		d.Control = stanzas[0]
	}
	return nil
}

// Size returns the compressed size of the package's files.
func (d *Deb) Size() int64 { return d.dataSize }

func (d *Deb) dataOffset() int64 { return d.dataAt + int64(binary.Size(d.data)) }

// Files calls visit for each member of the package's data.
func (d *Deb) Files(visit func(*tar.Header, io.Reader) error) error {
	f, err := os.Open(d.Path)
	if err != nil {
		return err
	}
	defer f.Close()
	if err := walkTar(io.NewSectionReader(f, d.dataOffset(), d.dataSize), visit); err != nil {
		return fmt.Errorf("package %s: %w", d.Package, err)
	}
	return nil
}

// walkTar calls visit for each member of a tar archive, which may be compressed.
func walkTar(archive io.Reader, visit func(*tar.Header, io.Reader) error) error {
	r, err := decompress.NewReader(archive)
	if err != nil {
		return err
	}
	defer r.Close()
	members := tar.NewReader(r)
	for {
		h, err := members.Next()
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err != nil {
			return err
		}
		if err := visit(h, members); err != nil {
			return err
		}
	}
}
