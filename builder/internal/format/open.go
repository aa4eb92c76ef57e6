package format

import (
	"bufio"
	"cmp"
	"context"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"os"
	"runtime"

	"github.com/nodebake/nodebake/builder/internal/disk"
	"github.com/nodebake/nodebake/builder/internal/ext4"
	boot "github.com/nodebake/nodebake/builder/internal/uki"
	"github.com/nodebake/nodebake/internal/spec/sealed"
	"github.com/nodebake/nodebake/manifests"
)

// maxSize is that of the largest disk that is read, and of EBS's largest.
const maxSize = 64 << 40

var errTooLarge = errors.New("its disk is larger than 64 TiB")

// File is an image file of any format, open for reading.
type File struct {
	Disk
	// Format is told by the content, not by the name.
	Format string

	file *os.File
	// unpacked holds the disk of a compressed file, and unpackedPath leads to it.
	unpacked     *os.File
	unpackedPath string
}

// Open opens an image. A compressed one is unpacked into a sparse file in $TMPDIR, or else /var/tmp, until Close.
func Open(ctx context.Context, path string) (*File, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	f := &File{file: file, Format: Raw}
	if err := f.open(ctx); err != nil {
		f.Close()
		return nil, fmt.Errorf("read %s as %s: %w", path, f.Format, err)
	}
	return f, nil
}

func (f *File) open(ctx context.Context) error {
	if info, err := f.file.Stat(); err != nil || info.IsDir() {
		return cmp.Or(err, errors.New("it is a folder"))
	}
	size, err := f.file.Seek(0, io.SeekEnd)
	if err != nil {
		return err
	}
	has := func(offset int64, magic string) bool {
		found := make([]byte, len(magic))
		_, err := f.file.ReadAt(found, offset)
		return err == nil && string(found) == magic
	}
	switch {
	case has(0, qcowMagic):
		f.Format = QCOW2
		f.Disk, err = openQCOW2(ctx, f.file, size)
	case has(0, zstdMagic):
		f.Format = Zstd
		err = f.unpack(ctx, size, unpackZstd)
	case has(0, gzipMagic):
		f.Format = GCE
		err = f.unpack(ctx, size, unpackGCE)
	case has(size-vhdFooterSize, vhdCookie):
		f.Format = Fixed
		f.Disk, err = openVHD(f.file, size)
	default:
		f.Disk = sparseDisk(f.file, size)
	}
	return err
}

func (f *File) unpack(ctx context.Context, size int64, unpack func(context.Context, *os.File, io.Reader) error) (err error) {
	// /tmp may be in memory.
	if f.unpacked, err = os.CreateTemp(cmp.Or(os.Getenv("TMPDIR"), "/var/tmp"), "nodebake-disk-"); err != nil {
		return err
	}
	// Without a name, the file goes even if this process is killed.
	if f.unpackedPath = f.unpacked.Name(); runtime.GOOS == "linux" && os.Remove(f.unpackedPath) == nil {
		f.unpackedPath = fmt.Sprintf("/proc/%d/fd/%d", os.Getpid(), f.unpacked.Fd())
	}
	if err := unpack(ctx, f.unpacked, bufio.NewReaderSize(io.NewSectionReader(f.file, 0, size), mib)); err != nil {
		return err
	}
	f.Disk, err = FromFile(f.unpacked)
	return err
}

// Bootable returns a path at which QEMU can read the disk until Close, and the format there.
func (f *File) Bootable() (path, format string) {
	if f.unpacked != nil {
		return f.unpackedPath, Raw
	}
	return f.file.Name(), f.Format
}

// Close releases the file.
func (f *File) Close() {
	_ = f.file.Close()
	if f.unpacked != nil {
		_ = f.unpacked.Close()
		if f.unpackedPath == f.unpacked.Name() {
			_ = os.Remove(f.unpackedPath)
		}
	}
}

// Root returns the disk's files, as the running system sees them.
func (d Disk) Root() (*ext4.FS, error) {
	table, err := disk.Read(d, d.Size)
	if err != nil {
		return nil, fmt.Errorf("not a nodebake image: %w", err)
	}
	root, err := ext4.Open(table.Root.On(d))
	if err != nil {
		return nil, fmt.Errorf("read the root file system: %w", err)
	}
	if !table.Sealed() {
		return root, nil
	}
	state, err := ext4.Open(table.State.On(d))
	if err != nil {
		return nil, fmt.Errorf("read the state file system: %w", err)
	}
	return root, root.Mount(sealed.StateMount, state)
}

// KernelImage returns the file that firmware starts.
func (d Disk) KernelImage() ([]byte, error) {
	table, err := disk.Read(d, d.Size)
	if err != nil {
		return nil, fmt.Errorf("not a nodebake image: %w", err)
	}
	return table.ReadUKI(d)
}

// Signer returns the certificate of the kernel image's signature, which is checked, or nil if it has none.
func (d Disk) Signer() (*x509.Certificate, error) {
	uki, err := d.KernelImage()
	if err != nil {
		return nil, err
	}
	return boot.SignedBy(uki)
}

// Manifest returns the manifest in the disk's root file system.
func (d Disk) Manifest() (*manifests.Manifest, error) {
	root, err := d.Root()
	if err != nil {
		return nil, err
	}
	document, err := root.ReadFile(manifests.ManifestPath)
	if err != nil {
		return nil, fmt.Errorf("not a nodebake image: %w", err)
	}
	return manifests.ParseManifest(document)
}
