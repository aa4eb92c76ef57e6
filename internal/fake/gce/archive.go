package gce

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"strings"
)

const storagePrefix = "https://storage.googleapis.com/"

// importDisk keeps the archive as the image's data, once it has passed GCE's rules.
func (c *Cloud) importDisk(image *Image) *apiError {
	bucket, name, _ := strings.Cut(strings.TrimPrefix(image.RawDisk.Source, storagePrefix), "/")
	if c.Storage != "" {
		image.Archive = filepath.Join(c.dir, fmt.Sprint("archive-", image.ID))
		if err := download(c.Storage+"/storage/v1/b/"+bucket+"/o/"+url.PathEscape(name)+"?alt=media", image.Archive); err != nil {
			return &apiError{http.StatusNotFound, "RESOURCE_NOT_FOUND", err.Error()}
		}
	} else if o := c.objects[name]; o != nil && bucket == Bucket {
		image.Archive = o.file
	} else {
		return &apiError{http.StatusNotFound, "RESOURCE_NOT_FOUND", notFound(image.RawDisk.Source).message}
	}
	size, err := unpack(image.Archive, func(int64, []byte) error { return nil })
	if err != nil {
		return &apiError{http.StatusBadRequest, "INVALID_IMAGE_FILE", "The tar archive is not a valid image: " + err.Error()}
	}
	image.DiskSizeGb, image.RawDisk.Source = size>>30, ""
	return nil
}

func download(address, path string) error {
	response, err := http.Get(address)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return fmt.Errorf("%s: %s", address, response.Status)
	}
	file, err := os.Create(path)
	if err != nil {
		return err
	}
	_, err = io.Copy(file, response.Body)
	return errors.Join(err, file.Close())
}

const block = 64 << 10

// unpack visits each block of the disk, and returns its size.
func unpack(path string, visit func(offset int64, data []byte) error) (int64, error) {
	file, err := os.Open(path)
	if err != nil {
		return 0, err
	}
	defer file.Close()
	plain, err := gzip.NewReader(file)
	if err != nil {
		return 0, err
	}
	archive := tar.NewReader(plain)
	h, err := archive.Next()
	switch {
	case err != nil:
		return 0, err
	case h.Name != "disk.raw" || h.Typeflag != tar.TypeReg && h.Typeflag != tar.TypeGNUSparse:
		return 0, fmt.Errorf("its member is %q, and not the file disk.raw", h.Name)
	case h.Format != tar.FormatGNU:
		return 0, fmt.Errorf("its format is %v, and not GNU or OLDGNU", h.Format)
	case h.Size == 0 || h.Size%(1<<30) != 0 || h.Size > 2048<<30:
		return 0, fmt.Errorf("disk.raw has %d bytes, and not 1 to 2048 whole GiB", h.Size)
	}
	data := make([]byte, block)
	for offset := int64(0); offset < h.Size; offset += block {
		if _, err := io.ReadFull(archive, data); err != nil {
			return 0, err
		}
		if err := visit(offset, data); err != nil {
			return 0, err
		}
	}
	if _, err := archive.Next(); !errors.Is(err, io.EOF) {
		return 0, errors.Join(errors.New("something follows disk.raw"), err)
	}
	// gzip's checksum comes last.
	_, err = io.Copy(io.Discard, plain)
	return h.Size, err
}

// WriteDisk writes an image's raw disk to a sparse file, and returns its path.
func (c *Cloud) WriteDisk(link string) string {
	c.t.Helper()
	file, err := os.CreateTemp(c.dir, "*.raw")
	if err != nil {
		c.t.Fatal(err)
	}
	zeros := make([]byte, block)
	size, err := unpack(Get[Image](c, link).Archive, func(offset int64, data []byte) (err error) {
		if !bytes.Equal(data, zeros) {
			_, err = file.WriteAt(data, offset)
		}
		return err
	})
	if err := errors.Join(err, file.Truncate(size), file.Close()); err != nil {
		c.t.Fatal(err)
	}
	return file.Name()
}
