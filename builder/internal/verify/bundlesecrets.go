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
)

// bundleSecrets searches a bundle's members as they pass. The list of what is allowed may come last, so the findings wait for it.
type bundleSecrets struct {
	scanner     secretscan.Scanner
	allowedList []byte
	// found holds the kind of secret by the file's path on a machine.
	found map[string]string
}

// scripts searches the recipe's scripts, which a bundle carries in its index.
func (s *bundleSecrets) scripts(ctx context.Context, scripts []string) error {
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

// file searches a member that is installed at name.
func (s *bundleSecrets) file(ctx context.Context, name string, content io.Reader) (err error) {
	if name == secretscan.AllowedPath {
		if s.allowedList, err = io.ReadAll(io.LimitReader(content, limit.Document)); err != nil {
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

// link notes a second name of a file that has passed.
func (s *bundleSecrets) link(name, target string) {
	if what := cmp.Or(secretscan.ByName(name), s.found[target]); what != "" {
		s.found[name] = what
	}
}

// deb searches what dpkg would install from one of the recipe's own packages, which is an ar archive of two tar archives.
// It reads the archive itself, because pault.ag/go/debian cannot read a stream.
func (s *bundleSecrets) deb(ctx context.Context, pkg string, r io.Reader) error {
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
			return s.debArchive(ctx, member, installedPath)
		case bytes.HasPrefix(header, []byte("control.tar")):
			if err := s.debArchive(ctx, member, func(name string) string { return secretscan.DpkgInfoDir + "/" + pkg + "." + path.Base(name) }); err != nil {
				return err
			}
		}
		// A member starts at an even offset.
		if _, err := io.Copy(io.Discard, io.MultiReader(member, io.LimitReader(r, int64(size%2)))); err != nil {
			return err
		}
	}
}

// installedPath follows the links that lead from /bin, /lib and their like into /usr.
func installedPath(name string) string {
	name = path.Join("/", name)
	for _, dir := range []string{"/bin/", "/sbin/", "/lib/", "/lib64/"} {
		if strings.HasPrefix(name, dir) {
			return "/usr" + name
		}
	}
	return name
}

func (s *bundleSecrets) debArchive(ctx context.Context, compressed io.Reader, installed func(name string) string) error {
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
			if err := s.file(ctx, name, archive); err != nil {
				return err
			}
		}
	}
	return context.Cause(ctx)
}

func (v *bundleVerifier) noSecrets(context.Context) (string, error) {
	all, err := newSecrets(v.secrets.allowedList, v.options.AllowSecrets)
	if err != nil {
		return "", err
	}
	for _, name := range slices.Sorted(maps.Keys(v.secrets.found)) {
		all.add(name, v.secrets.found[name])
	}
	return all.result()
}
