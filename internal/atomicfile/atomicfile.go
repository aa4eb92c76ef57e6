// Package atomicfile replaces files so that a reader, or a crash, sees the old
// content or the new and never a part of either.
package atomicfile

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
)

// Write replaces the file at path with data. The file gets exactly mode,
// whatever the umask, and is never readable more widely on the way there.
func Write(path string, data []byte, mode fs.FileMode) error {
	return write(path, data, mode, os.Rename)
}

// WriteNew is Write, but fails if something is at path already.
func WriteNew(path string, data []byte, mode fs.FileMode) error {
	return write(path, data, mode, func(temp, path string) error {
		err := os.Link(temp, path)
		if errors.Is(err, fs.ErrExist) {
			return errors.New("it already exists; move it away first")
		}
		if err != nil {
			return err
		}
		return os.Remove(temp)
	})
}

func write(path string, data []byte, mode fs.FileMode, place func(temp, path string) error) error {
	f, err := os.CreateTemp(filepath.Dir(path), ".nodebake-*")
	if err != nil {
		return fmt.Errorf("write %s: %w", path, err)
	}
	_, err = f.Write(data)
	if err = errors.Join(err, f.Chmod(mode), f.Sync(), f.Close()); err == nil {
		err = place(f.Name(), path)
	}
	if err != nil {
		_ = os.Remove(f.Name())
		return fmt.Errorf("write %s: %w", path, err)
	}
	return nil
}
