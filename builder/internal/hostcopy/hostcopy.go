// Package hostcopy is the host's end of the tar streams that copy files into and out of a provisioning sandbox.
package hostcopy

import (
	"archive/tar"
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"

	"github.com/nodebake/nodebake/internal/build/hostfiles"
)

// Pack streams the listed files as a tar archive. The caller must close it.
func Pack(files fs.FS, list []hostfiles.File) io.ReadCloser {
	r, w := io.Pipe()
	go func() { w.CloseWithError(packAll(w, files, list)) }()
	return r
}

// packAll writes the end of the archive only on success, because the tar that reads it would otherwise succeed too.
func packAll(w io.Writer, files fs.FS, list []hostfiles.File) error {
	archive := tar.NewWriter(w)
	for _, file := range list {
		if err := packFile(archive, files, file); err != nil {
			return err
		}
	}
	return archive.Close()
}

func packFile(archive *tar.Writer, files fs.FS, file hostfiles.File) error {
	header := &tar.Header{Name: file.Name, Mode: int64(file.Info.Mode().Perm())}
	if file.Info.IsDir() {
		header.Typeflag = tar.TypeDir
		return archive.WriteHeader(header)
	}
	if !file.Info.Mode().IsRegular() {
		return fmt.Errorf("%s is neither a file nor a directory", file.Name)
	}
	f, err := files.Open(file.Name)
	if err != nil {
		return err
	}
	defer f.Close()
	header.Typeflag, header.Size = tar.TypeReg, file.Info.Size()
	if err := archive.WriteHeader(header); err != nil {
		return err
	}
	_, err = io.Copy(archive, f)
	return err
}

// Unpack extracts the files and directories of the tar archive that produce writes into dir, which it creates if necessary.
func Unpack(dir string, produce func(archive io.Writer) error) error {
	r, w := io.Pipe()
	unpacked := make(chan error)
	go func() {
		err := unpackAll(r, dir)
		r.CloseWithError(err)
		unpacked <- err
	}()
	err := produce(w)
	w.CloseWithError(err)
	return cmp.Or(err, <-unpacked)
}

func unpackAll(r io.Reader, dir string) error {
	if err := os.MkdirAll(dir, 0o777); err != nil {
		return err
	}
	root, err := os.OpenRoot(dir)
	if err != nil {
		return err
	}
	defer root.Close()
	archive := tar.NewReader(r)
	for {
		header, err := archive.Next()
		if errors.Is(err, io.EOF) {
			_, err = io.Copy(io.Discard, r) // tar writes padding after the end of the archive.
			return err
		}
		if err != nil {
			return err
		}
		if err := unpackEntry(root, header, archive); err != nil {
			return err
		}
	}
}

func unpackEntry(root *os.Root, header *tar.Header, content io.Reader) error {
	mode := header.FileInfo().Mode().Perm()
	switch header.Typeflag {
	case tar.TypeDir:
		return root.MkdirAll(path.Clean(header.Name), mode|0o700)
	case tar.TypeReg:
		f, err := root.OpenFile(header.Name, os.O_WRONLY|os.O_CREATE|os.O_TRUNC, mode|0o600)
		if err != nil {
			return err
		}
		_, err = io.Copy(f, content)
		return errors.Join(err, f.Close())
	}
	return nil
}
