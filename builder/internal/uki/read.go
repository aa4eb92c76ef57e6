package uki

import (
	"bytes"
	"crypto/sha256"
	"fmt"
	"io"
	"strings"

	"github.com/nodebake/nodebake/internal/build/decompress"
)

// maxMembers bounds the memory that the list of an initramfs takes.
const maxMembers = 10_000

// Contents are the sections of a UKI.
type Contents struct {
	Kernel, Initramfs                     []byte // parts of the image, not copies
	KernelVersion, CommandLine, OSRelease string
	// ReadList is the encoded read-ahead list, or nil. Initramfs leaves it out.
	ReadList []byte
}

// File is an entry of an initramfs.
type File struct {
	Path   string // absolute; the agent is initrd.InitPath
	Size   int64
	SHA256 [sha256.Size]byte
}

// Parse returns the sections of an image. It fails if one that UKI writes is missing.
func Parse(image []byte) (*Contents, error) {
	p, err := parsePE(image)
	if err != nil {
		return nil, fmt.Errorf("read the UKI: %w", err)
	}
	data := map[string][]byte{}
	for _, name := range []string{sectionKernel, sectionInitramfs, sectionOSRelease, sectionCommandLine, sectionVersion} {
		i := p.find(name)
		if i < 0 {
			return nil, fmt.Errorf("the UKI has no section %s", name)
		}
		data[name] = sectionData(image, p.sections[i])
	}
	initramfs, readList := cutReadList(data[sectionInitramfs])
	return &Contents{
		Kernel: data[sectionKernel], Initramfs: initramfs, ReadList: readList, KernelVersion: string(data[sectionVersion]),
		CommandLine: string(data[sectionCommandLine]), OSRelease: string(data[sectionOSRelease]),
	}, nil
}

// Files lists the initramfs, in the order of its archives.
func (c *Contents) Files() ([]File, error) {
	var files []File
	err := readInitramfs(c.Initramfs, func(path string, content io.Reader) error {
		if len(files) == maxMembers {
			return fmt.Errorf("it has more than %d entries", maxMembers)
		}
		h := sha256.New()
		size, err := io.Copy(h, content)
		files = append(files, File{Path: path, Size: size, SHA256: [sha256.Size]byte(h.Sum(nil))})
		return err
	})
	if err != nil {
		return nil, fmt.Errorf("read the initramfs: %w", err)
	}
	return files, nil
}

// readInitramfs reads the uncompressed archive of microcode, if there is one, and then the main archive.
func readInitramfs(initramfs []byte, visit func(path string, content io.Reader) error) error {
	packed := bytes.NewReader(initramfs)
	if bytes.HasPrefix(initramfs, []byte(cpioMagic)) {
		if err := readCPIO(packed, visit); err != nil {
			return err
		}
	}
	r, err := decompress.NewReader(packed)
	if err != nil {
		return err
	}
	defer r.Close()
	if err := readCPIO(r, visit); err != nil {
		return err
	}
	_, err = io.Copy(io.Discard, r) // the checksum comes last
	return err
}

// Parameter returns the value of a kernel parameter, or "". As for the kernel, the last one counts.
func (c *Contents) Parameter(name string) (value string) {
	for word := range strings.FieldsSeq(c.CommandLine) {
		if v, found := strings.CutPrefix(word, name+"="); found {
			value = v
		}
	}
	return value
}
