package main

import (
	"bytes"
	"crypto/md5"
	_ "embed"
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"
)

//go:embed control
var control string

// writeDeb writes the format of deb(5). With dpkg-deb, the bytes would depend on the host's dpkg and zlib.
func writeDeb(w io.Writer, number, arch string, files []file) error {
	var sums []byte
	var kib int
	for _, f := range slices.SortedFunc(slices.Values(files), byName) {
		sums = fmt.Appendf(sums, "%x  %s\n", md5.Sum(f.data), f.name)
		kib += (len(f.data) + 1023) / 1024
	}
	// To dpkg, ~dev comes before the release, and -dev after it.
	fields := strings.NewReplacer("$VERSION", strings.ReplaceAll(number, "-", "~"), "$ARCH", arch, "$SIZE", strconv.Itoa(kib)).Replace(control)
	var meta, data bytes.Buffer
	if err := errors.Join(
		writeTarGz(&meta, under(".", file{"control", 0o644, []byte(fields)}, file{"md5sums", 0o644, sums})),
		writeTarGz(&data, under(".", files...)),
	); err != nil {
		return err
	}
	return writeAr(w, file{"debian-binary", 0o644, []byte("2.0\n")}, file{"control.tar.gz", 0o644, meta.Bytes()}, file{"data.tar.gz", 0o644, data.Bytes()})
}

func writeAr(w io.Writer, members ...file) error {
	archive := []byte("!<arch>\n")
	for _, m := range members {
		const owner, group, regular = 0, 0, 0o100000
		archive = fmt.Appendf(archive, "%-16s%-12d%-6d%-6d%-8o%-10d`\n", m.name, fileTime.Unix(), owner, group, regular|uint32(m.mode), len(m.data))
		if archive = append(archive, m.data...); len(m.data)%2 == 1 {
			archive = append(archive, '\n')
		}
	}
	_, err := w.Write(archive)
	return err
}
