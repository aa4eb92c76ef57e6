package format

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"runtime"
)

// maxSize is the size of the largest disk that is read. It is also EBS's limit.
const maxSize = 64 << 40

var errTooLarge = errors.New("its disk is larger than 64 TiB")

// unsupported is the error for a feature of a format that nodebake does not read.
func unsupported(reason string) error {
	return errors.New(reason + `; convert it with "qemu-img convert -O raw"`)
}

// File is an image file of any format, open for reading.
type File struct {
	Disk
	// Format is detected from the content, not from the file name.
	Format string

	file *os.File
	// unpacked is nil for a format that is read in place. Other processes can open it at unpackedPath.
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
	info, err := f.file.Stat()
	if err != nil {
		return err
	}
	if info.IsDir() {
		return errors.New("it is a directory")
	}
	size, err := f.file.Seek(0, io.SeekEnd) // Stat does not give the size of a block device.
	if err != nil {
		return err
	}
	content := io.NewSectionReader(f.file, 0, size)
	format := detect(content)
	f.Format = format.Name
	if format.open != nil {
		f.Disk, err = format.open(ctx, f.file, size)
		return err
	}
	f.unpacked, err = os.CreateTemp(cmp.Or(os.Getenv("TMPDIR"), "/var/tmp"), "nodebake-disk-") // /tmp may be in memory.
	if err != nil {
		return err
	}
	f.unpackedPath = f.unpacked.Name()
	// An unlinked file is freed even if this process is killed.
	if runtime.GOOS == "linux" && os.Remove(f.unpackedPath) == nil {
		f.unpackedPath = fmt.Sprintf("/proc/%d/fd/%d", os.Getpid(), f.unpacked.Fd())
	}
	if err := format.unpack(ctx, f.unpacked, bufio.NewReaderSize(content, mib)); err != nil {
		return err
	}
	f.Disk, err = FromFile(f.unpacked)
	return err
}

// Bootable returns a path at which QEMU can read the disk until Close, and the format of that file.
func (f *File) Bootable() (path, format string) {
	if f.unpacked != nil {
		return f.unpackedPath, Raw
	}
	return f.file.Name(), f.Format
}

// Close releases the file.
func (f *File) Close() {
	_ = f.file.Close()
	if f.unpacked == nil {
		return
	}
	_ = f.unpacked.Close()
	if f.unpackedPath == f.unpacked.Name() {
		_ = os.Remove(f.unpackedPath)
	}
}
