package builder

import (
	"archive/tar"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"

	"github.com/nodebake/nodebake/internal/build/hostfiles"
)

// Without --no-unquote, tar would read a backslash in a name as an escape.
const (
	copyInScript = `mkdir -p -m "$2" -- "$1"; exec tar -x --no-unquote -C "$1" --touch --no-same-owner --no-same-permissions --keep-directory-symlink --no-overwrite-dir`
	// tar exits with 1 after a link that leads nowhere.
	copyOutScript = `stat -L -- "$1/$2" >/dev/null; tar -c --no-unquote -C "$1" --dereference --hard-dereference "./$2" || [[ $? == 1 ]]`
)

// CopyIn copies files into a folder, which it makes if need be. The copies are root's, and have their modes less the
// umask 022. Links among the files are followed, and folders that exist stay as they are.
// Like a recipe's files, it leaves out outputs, locks, caches and version control's directories.
func (s *Sandbox) CopyIn(ctx context.Context, dir string, files fs.FS) error {
	top, err := fs.Stat(files, ".")
	if err != nil {
		return fmt.Errorf("copy files to %s: %w", dir, err)
	}
	taken, err := s.host.List(ctx, files, hostfiles.Options{FollowLinks: true})
	if err != nil {
		return fmt.Errorf("copy files to %s: %w", dir, err)
	}
	r, w := io.Pipe()
	defer r.Close()
	go func() { w.CloseWithError(packAll(w, files, taken)) }()
	return s.script(ctx, "copy files to "+dir, r, nil, copyInScript, dir, fmt.Sprintf("%o", top.Mode().Perm()&^0o022|0o700))
}

// packAll gives the archive its end only if all is well, since tar would otherwise succeed.
func packAll(w io.Writer, files fs.FS, taken []hostfiles.File) error {
	archive := tar.NewWriter(w)
	for _, file := range taken {
		if err := pack(archive, files, file.Name, file.Info); err != nil {
			return err
		}
	}
	return archive.Close()
}

func pack(archive *tar.Writer, files fs.FS, name string, info fs.FileInfo) error {
	header := &tar.Header{Name: name, Mode: int64(info.Mode().Perm())}
	if info.IsDir() {
		header.Typeflag = tar.TypeDir
		return archive.WriteHeader(header)
	}
	if !info.Mode().IsRegular() {
		return fmt.Errorf("%s is neither a file nor a folder", name)
	}
	f, err := files.Open(name)
	if err != nil {
		return err
	}
	defer f.Close()
	header.Typeflag, header.Size = tar.TypeReg, info.Size()
	if err := archive.WriteHeader(header); err != nil {
		return err
	}
	_, err = io.Copy(archive, f)
	return err
}

// CopyOut copies a file or folder, under its own name, into a folder of the host, which it
// makes if need be. Links are followed. Those that lead nowhere, and special files, are left out.
func (s *Sandbox) CopyOut(ctx context.Context, name, hostDir string) error {
	name = path.Clean(name)
	r, w := io.Pipe()
	unpacked := make(chan error)
	go func() {
		err := unpack(tar.NewReader(r), hostDir)
		if err == nil {
			_, err = io.Copy(io.Discard, r)
		}
		r.CloseWithError(err)
		unpacked <- err
	}()
	err := s.script(ctx, "copy "+name+" to "+hostDir, nil, w, copyOutScript, path.Dir(name), path.Base(name))
	w.CloseWithError(err)
	return cmp.Or(err, <-unpacked)
}

func unpack(archive *tar.Reader, dir string) error {
	if err := os.MkdirAll(dir, 0o777); err != nil {
		return err
	}
	root, err := os.OpenRoot(dir)
	if err != nil {
		return err
	}
	defer root.Close()
	for {
		header, err := archive.Next()
		switch {
		case errors.Is(err, io.EOF):
			return nil
		case err != nil:
		case header.Typeflag == tar.TypeDir:
			err = root.MkdirAll(path.Clean(header.Name), header.FileInfo().Mode().Perm()|0o700)
		case header.Typeflag == tar.TypeReg:
			var f *os.File
			if f, err = root.OpenFile(header.Name, os.O_WRONLY|os.O_CREATE|os.O_TRUNC, header.FileInfo().Mode().Perm()|0o600); err == nil {
				_, err = io.Copy(f, archive)
				err = errors.Join(err, f.Close())
			}
		}
		if err != nil {
			return err
		}
	}
}
