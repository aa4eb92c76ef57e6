package verify

import (
	"archive/tar"
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"path"
	"slices"
	"strconv"
	"strings"

	"github.com/nodebake/nodebake/internal/build/decompress"
	"github.com/nodebake/nodebake/internal/build/secretscan"
	"github.com/nodebake/nodebake/internal/limit"
	"github.com/nodebake/nodebake/internal/spec/bundle"
	"github.com/nodebake/nodebake/internal/spec/mtree"
)

// bundleSecrets scans a bundle's members as they are read. It keeps every finding, since the list of allowed files may come last.
type bundleSecrets struct {
	scanner     secretscan.Scanner
	allowedList []byte
	// found holds the kind of secret by the file's path on a machine.
	found map[string]string
}

// scanScripts scans the recipe's scripts, which a bundle carries in its index.
func (s *bundleSecrets) scanScripts(ctx context.Context, scripts []string) error {
	for i, script := range scripts {
		what, err := s.scanner.Scan(ctx, "", strings.NewReader(script))
		if err != nil {
			return err
		}
		if what != "" {
			s.found["/"+bundle.IndexMember+"/run/"+strconv.Itoa(i)] = what
		}
	}
	return nil
}

// scanFile scans a member that is installed at name.
func (s *bundleSecrets) scanFile(ctx context.Context, name string, content io.Reader) (err error) {
	if name == secretscan.AllowedPath {
		s.allowedList, err = io.ReadAll(io.LimitReader(content, limit.Document))
		if err != nil {
			return err
		}
		content = bytes.NewReader(s.allowedList)
	}
	what, err := s.scanner.Scan(ctx, name, content)
	if what != "" {
		s.found[name] = what
	}
	return err
}

// addLink records a second name of a file that was already scanned.
func (s *bundleSecrets) addLink(name, target string) {
	if what := cmp.Or(secretscan.ByName(name), s.found[target]); what != "" {
		s.found[name] = what
	}
}

// scanDeb scans what dpkg would install from one of the recipe's own packages, which is an ar archive of two tar archives.
// It reads the archive itself, because pault.ag/go/debian cannot read a stream.
func (s *bundleSecrets) scanDeb(ctx context.Context, pkg string, r io.Reader) error {
	const magic, headerSize = "!<arch>\n", 60
	header := make([]byte, headerSize)
	if _, err := io.ReadFull(r, header[:len(magic)]); err != nil || !bytes.HasPrefix(header, []byte(magic)) {
		return cmp.Or(err, errors.New("it is not a Debian package"))
	}
	for {
		if _, err := io.ReadFull(r, header); err != nil {
			return fmt.Errorf("it ends before its data.tar: %w", err)
		}
		size, err := strconv.ParseUint(strings.TrimSpace(string(header[48:58])), 10, 63)
		if err != nil {
			return fmt.Errorf("a member's size: %w", err)
		}
		member := io.LimitReader(r, int64(size))
		switch {
		case bytes.HasPrefix(header, []byte("data.tar")):
			return s.scanTar(ctx, member, installedPath)
		case bytes.HasPrefix(header, []byte("control.tar")):
			infoPath := func(name string) string { return secretscan.DpkgInfoDir + "/" + pkg + "." + path.Base(name) }
			if err := s.scanTar(ctx, member, infoPath); err != nil {
				return err
			}
		}
		// A member starts at an even offset.
		if _, err := io.Copy(io.Discard, io.MultiReader(member, io.LimitReader(r, int64(size%2)))); err != nil {
			return err
		}
	}
}

// mergedDirs are symlinks into /usr.
var mergedDirs = []string{"/bin/", "/sbin/", "/lib/", "/lib64/"}

// installedPath returns where a member of a package ends up.
func installedPath(name string) string {
	name = path.Join("/", name)
	for _, dir := range mergedDirs {
		if strings.HasPrefix(name, dir) {
			return "/usr" + name
		}
	}
	return name
}

func (s *bundleSecrets) scanTar(ctx context.Context, compressed io.Reader, installed func(name string) string) error {
	plain, err := decompress.NewReader(compressed)
	if err != nil {
		return err
	}
	defer plain.Close()
	for archive := tar.NewReader(plain); ctx.Err() == nil; {
		h, err := archive.Next()
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err != nil {
			return err
		}
		if name := installed(h.Name); h.Size > 0 && (!secretscan.MayBePackaged(name) || name == secretscan.AllowedPath) {
			if err := s.scanFile(ctx, name, archive); err != nil {
				return err
			}
		}
	}
	return context.Cause(ctx)
}

func (s *bundleSecrets) check(allowed mtree.Patterns) (string, error) {
	all, err := newSecrets(s.allowedList, allowed)
	if err != nil {
		return "", err
	}
	for _, name := range slices.Sorted(maps.Keys(s.found)) {
		all.add(name, s.found[name])
	}
	return all.result()
}
