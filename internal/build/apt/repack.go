package apt

import (
	"archive/tar"
	"bytes"
	"cmp"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path"
	"slices"
	"strings"
)

// Expand writes the package to file with its data uncompressed, so that the
// slow part of an install can run on every core, and returns the copy.
func (d *Deb) Expand(ctx context.Context, file string) (*Deb, error) {
	dst, err := os.Create(file)
	if err != nil {
		return nil, err
	}
	defer dst.Close()
	plain := *d
	plain.Path = file
	if err := d.copyStart(dst, d.dataOffset()); err != nil {
		return nil, err
	}
	plain.dataSize, err = d.copyData(ctx, dst, maxData)
	if err != nil {
		return nil, fmt.Errorf("unpack the package %s: %w", d.Package, err)
	}
	plain.data = d.plainHeader(plain.dataSize)
	if _, err := dst.WriteString("\n"[:plain.dataSize%2]); err != nil {
		return nil, err
	}
	return &plain, binary.Write(io.NewOffsetWriter(dst, d.dataAt), binary.BigEndian, plain.data)
}

// Split calls visit for each member of the package's data, and returns the package's skeleton. That is the package with each file
// turned into a hard link to the same path below dir. Once the files are there, dpkg installs it as it would the package, and copies nothing.
func (d *Deb) Split(ctx context.Context, dir string, visit func(*tar.Header, io.Reader) error) (skeleton []byte, _ error) {
	r, w := io.Pipe()
	copied := make(chan error)
	go func() {
		_, err := d.copyData(ctx, w, maxData)
		w.CloseWithError(err)
		copied <- err
	}()
	data, err := d.splitData(r, dir, visit)
	r.CloseWithError(err)
	if err := cmp.Or(<-copied, err); err != nil {
		return nil, fmt.Errorf("unpack the package %s: %w", d.Package, err)
	}
	var deb bytes.Buffer
	if err := d.copyStart(&deb, d.dataAt); err != nil {
		return nil, err
	}
	if err := binary.Write(&deb, binary.BigEndian, d.plainHeader(int64(len(data)))); err != nil {
		return nil, err
	}
	return append(deb.Bytes(), data...), nil
}

// splitData returns the skeleton's data.tar.
func (d *Deb) splitData(archive io.Reader, dir string, visit func(*tar.Header, io.Reader) error) ([]byte, error) {
	var data bytes.Buffer
	links, conffiles := tar.NewWriter(&data), strings.Split(string(d.Conffiles), "\n")
	for members := tar.NewReader(archive); ; {
		h, err := members.Next()
		if errors.Is(err, io.EOF) {
			break
		}
		if err != nil {
			return nil, err
		}
		member, name := *h, path.Join("/", h.Name)
		member.Format = tar.FormatGNU // dpkg reads no PAX headers
		// dpkg takes the digest of a conffile from the archive, and of every file if the package has no list of them.
		isConffile := slices.ContainsFunc(conffiles, func(line string) bool { return strings.TrimSpace(line) == name })
		content := io.TeeReader(members, links)
		if h.Typeflag == tar.TypeReg && d.MD5Sums != nil && !isConffile {
			member.Typeflag, member.Linkname, member.Size, content = tar.TypeLink, "."+dir+name, 0, members
		}
		if err := links.WriteHeader(&member); err != nil {
			return nil, err
		}
		if err := visit(h, content); err != nil {
			return nil, err
		}
		if _, err := io.Copy(io.Discard, content); err != nil {
			return nil, err
		}
	}
	// dpkg-deb reports corruption only after the padding.
	if _, err := io.Copy(io.Discard, archive); err != nil {
		return nil, err
	}
	err := links.Close()
	return data.Bytes(), err
}

// copyStart copies the first bytes of the package's file.
func (d *Deb) copyStart(dst io.Writer, size int64) error {
	src, err := os.Open(d.Path)
	if err != nil {
		return err
	}
	defer src.Close()
	_, err = io.CopyN(dst, src, size)
	return err
}

// plainHeader returns the header of the package's data, for an uncompressed archive.
func (d *Deb) plainHeader(size int64) arHeader {
	h := d.data
	copy(h.Name[:], fmt.Sprintf("%-16s", "data.tar"))
	copy(h.Size[:], fmt.Sprintf("%-10d", size))
	return h
}

// copyData uses the host's dpkg-deb, because its liblzma is much faster than Go's decoders.
// Callers decompress a package on each core, so its own threads would only cost memory.
func (d *Deb) copyData(ctx context.Context, dst io.Writer, limit int64) (int64, error) {
	cmd := exec.CommandContext(ctx, "dpkg-deb", "--fsys-tarfile", d.Path)
	var stderr bytes.Buffer
	out := &boundedWriter{to: dst, limit: limit}
	cmd.Stdout, cmd.Stderr, cmd.Env = out, &stderr, append(os.Environ(), "LC_ALL=C", "DPKG_DEB_THREADS_MAX=1")
	if err := cmd.Run(); err != nil && out.err == nil {
		return 0, fmt.Errorf("dpkg-deb: %w: %s", err, bytes.TrimSpace(stderr.Bytes()))
	}
	return out.written, out.err
}

// boundedWriter keeps its error, which the process that writes to it sees only as a broken pipe.
type boundedWriter struct {
	to             io.Writer
	written, limit int64
	err            error
}

func (w *boundedWriter) Write(p []byte) (n int, _ error) {
	w.written += int64(len(p))
	if w.written > w.limit {
		w.err = fmt.Errorf("it unpacks to more than %d MiB, which is the limit", w.limit>>20)
	} else {
		n, w.err = w.to.Write(p)
	}
	return n, w.err
}
