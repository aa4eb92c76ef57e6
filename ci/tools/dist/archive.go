package main

import (
	"archive/tar"
	"errors"
	"io"
	"io/fs"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zip"
)

// fileTime is the time of everything in an archive.
var fileTime = time.Date(2025, 1, 1, 0, 0, 0, 0, time.UTC)

type file struct {
	name string
	mode fs.FileMode
	data []byte
}

func byName(a, b file) int { return strings.Compare(a.name, b.name) }

func under(dir string, files ...file) []file {
	files = slices.Clone(files)
	for i := range files {
		files[i].name = dir + "/" + files[i].name
	}
	return files
}

// withDirs adds the files' directories, whose names end in a slash, and sorts all so that each follows its parent.
func withDirs(files []file) []file {
	all := slices.Clone(files)
	for _, f := range files {
		for dir, _ := path.Split(f.name); dir != ""; dir, _ = path.Split(strings.TrimSuffix(dir, "/")) {
			all = append(all, file{name: dir, mode: 0o755})
		}
	}
	slices.SortFunc(all, byName)
	return slices.CompactFunc(all, func(a, b file) bool { return a.name == b.name })
}

func writeTarGz(w io.Writer, files []file) error {
	packed := gzip.NewWriter(w)
	archive := tar.NewWriter(packed)
	for _, f := range withDirs(files) {
		// The type follows from the name.
		header := &tar.Header{
			Format: tar.FormatGNU, Name: f.name, Mode: int64(f.mode), Size: int64(len(f.data)),
			ModTime: fileTime, Uname: "root", Gname: "root",
		}
		if err := archive.WriteHeader(header); err != nil {
			return err
		}
		if _, err := archive.Write(f.data); err != nil {
			return err
		}
	}
	return errors.Join(archive.Close(), packed.Close())
}

func writeZip(w io.Writer, f file) error {
	archive := zip.NewWriter(w)
	header := &zip.FileHeader{Name: f.name, Method: zip.Deflate, Modified: fileTime}
	header.SetMode(f.mode)
	member, err := archive.CreateHeader(header)
	if err != nil {
		return err
	}
	_, err = member.Write(f.data)
	return errors.Join(err, archive.Close())
}
