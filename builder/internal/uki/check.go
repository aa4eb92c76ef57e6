package uki

import (
	"bytes"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"slices"
	"strings"

	"github.com/nodebake/nodebake/internal/build/tree"
	"github.com/nodebake/nodebake/internal/initrd"
	"github.com/nodebake/nodebake/internal/spec/paths"
)

// Origin is what a kernel image should have been made from.
type Origin struct {
	// ReadFile reads a file of the root.
	ReadFile            func(path string) ([]byte, error)
	Arch, KernelVersion string
}

// Check holds every byte of a kernel image against the root that it was made from, and returns its
// sections. The caller judges the command line. A signature may follow the image, and is not verified.
func Check(image []byte, from Origin) (*Contents, error) {
	c, err := ReadUKI(image)
	if err != nil {
		return nil, err
	}
	if c.KernelVersion != from.KernelVersion {
		return nil, fmt.Errorf("it names the kernel %q, and the manifest %q", c.KernelVersion, from.KernelVersion)
	}
	if err := from.holds("/boot/vmlinuz-"+from.KernelVersion, sha256.Sum256(c.Kernel)); err != nil {
		return nil, fmt.Errorf("its kernel %w", err)
	}
	sum := sha256.Sum256([]byte(c.OSRelease))
	if err = from.holds("/etc/os-release", sum); errors.Is(err, fs.ErrNotExist) {
		err = from.holds("/usr/lib/os-release", sum)
	}
	if err != nil {
		return nil, fmt.Errorf("its section %s %w", sectionOSRelease, err)
	}
	if err := from.checkInitramfs(c); err != nil {
		return nil, err
	}
	return c, from.checkFrame(image)
}

// holds returns the end of a sentence unless the root's file has a digest.
func (o Origin) holds(p string, sum [sha256.Size]byte) error {
	content, err := o.ReadFile(p)
	if err != nil {
		return fmt.Errorf("cannot be compared: %w", err)
	}
	if sha256.Sum256(content) != sum {
		return fmt.Errorf("is not %s", p)
	}
	return nil
}

func (o Origin) checkInitramfs(c *Contents) error {
	files, err := c.Files()
	if err != nil {
		return err
	}
	dir, set := path.Join("/usr/lib/modules", o.KernelVersion), &moduleSet{modules: map[string]*module{}}
	index, err := o.ReadFile(dir + "/modules.dep")
	if err != nil {
		return err
	}
	for line := range strings.Lines(string(index)) {
		if fields := strings.Fields(line); len(fields) > 0 {
			set.addModule(dir, fields[:1])
		}
	}
	if !slices.ContainsFunc(files, func(f File) bool { return f.Path == initrd.InitPath }) {
		return fmt.Errorf("its initramfs has no %s", initrd.InitPath)
	}
	for _, f := range files {
		switch m := set.modules[moduleName(f.Path)]; {
		case f.Path == initrd.InitPath:
			err = o.holds(paths.Agent, f.SHA256)
		case f.Path == initrd.IndexPath:
		case path.Dir(f.Path) == initrd.ModuleDir && m != nil:
			err = Origin{ReadFile: o.readModule}.holds(m.path, f.SHA256)
		case f.Size > 0:
			err = errors.New("is not from the root")
		}
		if err != nil {
			return fmt.Errorf("%q in its initramfs %w", f.Path, err)
		}
	}
	return nil
}

func (o Origin) readModule(p string) ([]byte, error) {
	packed, err := o.ReadFile(p)
	if err != nil {
		return nil, err
	}
	return unpackModule(new(tree.NewFile(p, 0, packed)))
}

// checkFrame adds the image's own sections to the root's stub again, which must give the image.
func (o Origin) checkFrame(image []byte) error {
	a, err := architectureOf(o.Arch)
	if err != nil {
		return err
	}
	stubPath := path.Join(stubDir, a.stub)
	stub, err := o.ReadFile(stubPath)
	if err != nil {
		return err
	}
	bare, errStub := parsePE(stub)
	p, err := parsePE(image)
	if err := errors.Join(errStub, err); err != nil {
		return err
	}
	var added []section
	for _, s := range p.sections[min(len(bare.sections), len(p.sections)):] {
		added = append(added, section{sectionName(s), image[s.PointerToRawData:][:min(s.VirtualSize, s.SizeOfRawData)]})
	}
	want, err := appendSections(stub, a.machine, added)
	if err != nil {
		return fmt.Errorf("its headers do not fit %s: %w", stubPath, err)
	}
	unsigned, stored := p.withoutSignature(image), p.headers.Optional.CheckSum
	sum := bare.checksum(want)
	copy(bare.checksumField(want), p.checksumField(image))
	if !bytes.Equal(unsigned, want) {
		return fmt.Errorf("its headers, stub or padding are not what %s and its sections give", stubPath)
	}
	// Not every program that signs brings the checksum up to date.
	if stored != sum && stored != p.checksum(image) {
		return errors.New("it has a wrong checksum: its command line, initramfs or headers are damaged")
	}
	return nil
}
