package verify

import (
	"archive/tar"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path"
	"slices"
	"strings"

	"github.com/klauspost/compress/zstd"
	"github.com/opencontainers/go-digest"

	"github.com/nodebake/nodebake/internal/spec/bundle"
	"github.com/nodebake/nodebake/internal/spec/mtree"
	"github.com/nodebake/nodebake/internal/spec/paths"
	"github.com/nodebake/nodebake/manifests"
)

// IsBundle reports whether a file is a bundle. The name counts too, so that one with a corrupt start is reported as a bundle.
func IsBundle(ctx context.Context, file string) bool {
	f, err := os.Open(file)
	if err != nil {
		return false
	}
	defer f.Close()
	r, err := bundle.NewReader(ctx, f)
	if err == nil {
		r.Close()
	}
	return !errors.Is(err, bundle.ErrNotBundle) || strings.HasSuffix(file, bundle.Suffix)
}

// Bundle checks a bundle. It reads it once, and then compares what it saw with the manifest.
func Bundle(ctx context.Context, file string, o Options) (Report, error) {
	r := &runner{path: file}
	b, ok := load(ctx, r, CheckFile, func() (*bundleContents, string, error) { return readBundle(ctx, file) })
	if !ok {
		return r.report, r.err(ctx)
	}
	r.report.Manifest = b.manifest
	r.runProvenance(ctx, strings.TrimSuffix(file, bundle.Suffix), o)
	r.run(ctx, CheckComponents, b.checkComponents)
	r.run(ctx, CheckCachedImages, func() (string, error) { return b.images.check(b.manifest) })
	if !o.contentOnly {
		r.run(ctx, CheckSecrets, func() (string, error) { return b.secrets.check(o.AllowSecrets) })
	}
	return r.report, r.err(ctx)
}

// bundleContents is what the checks need to know about a bundle's members.
type bundleContents struct {
	manifest *manifests.Manifest
	files    map[string]digest.Digest // by path on a machine
	links    map[string]string        // the absolute targets of symlinks
	images   bundleImages
	secrets  bundleSecrets
}

func readBundle(ctx context.Context, file string) (*bundleContents, string, error) {
	f, err := os.Open(file)
	if err != nil {
		return nil, "", err
	}
	defer f.Close()
	r, err := bundle.NewReader(ctx, f)
	if err != nil {
		return nil, "", err
	}
	defer r.Close()
	if err := requireChecksum(f); err != nil {
		return nil, "", err
	}
	m := r.Index.Manifest
	b := &bundleContents{
		manifest: m, files: map[string]digest.Digest{}, links: map[string]string{},
		images:  bundleImages{blobs: map[digest.Digest]*imageDocument{}, names: map[string][]digest.Digest{}},
		secrets: bundleSecrets{found: map[string]string{}},
	}
	if err := b.secrets.scanScripts(ctx, r.Index.Run); err != nil {
		return nil, "", err
	}
	for {
		h, err := r.Next()
		if errors.Is(err, io.EOF) {
			return b, fmt.Sprintf("a bundle of %s for %s, Kubernetes %s", m.Name, m.Arch, strings.Join(m.Kubernetes, " and ")), nil
		}
		if err != nil {
			return nil, "", err
		}
		if err := b.addMember(ctx, h, r); err != nil {
			return nil, "", fmt.Errorf("%s: %w", mtree.Printable(h.Name), err)
		}
	}
}

// requireChecksum rejects a bundle without zstd's optional checksum, which is the only check of most of its files.
func requireChecksum(f io.ReaderAt) error {
	start := make([]byte, zstd.HeaderMaxSize)
	if _, err := f.ReadAt(start, 0); err != nil {
		return err
	}
	var h zstd.Header
	if err := h.Decode(start); err != nil {
		return err
	}
	if !h.HasCheckSum {
		return errors.New("it does not start with a zstd frame that has a checksum, so corruption would not show; " +
			"use the file that nodebake wrote")
	}
	return nil
}

func (b *bundleContents) addMember(ctx context.Context, h *tar.Header, content io.Reader) error {
	switch h.Name {
	case bundle.AgentMember:
		return b.addFile(ctx, paths.Agent, h.Size, content)
	case bundle.ImagesMember, bundle.KeptImagesMember:
		return b.images.read(tar.NewReader(content))
	}
	prefix, name, _ := strings.Cut(h.Name, "/")
	switch prefix + "/" {
	case bundle.DebMembers:
		return b.secrets.scanDeb(ctx, strings.TrimSuffix(name, ".deb"), content)
	case bundle.AptMembers, bundle.RootMembers:
		return b.addEntry(ctx, "/"+name, h, content)
	}
	return nil
}

// addEntry adds a member that is installed at name.
func (b *bundleContents) addEntry(ctx context.Context, name string, h *tar.Header, content io.Reader) error {
	switch {
	case h.Typeflag == tar.TypeLink:
		target := "/" + strings.TrimPrefix(h.Linkname, bundle.RootMembers)
		b.files[name] = b.files[target]
		b.secrets.addLink(name, target)
	case h.Typeflag == tar.TypeSymlink && path.IsAbs(h.Linkname):
		b.links[name] = h.Linkname
	case h.Typeflag == tar.TypeSymlink:
		b.links[name] = path.Join(path.Dir(name), h.Linkname)
	default:
		return b.addFile(ctx, name, h.Size, content)
	}
	return nil
}

func (b *bundleContents) addFile(ctx context.Context, name string, size int64, content io.Reader) error {
	digester := digest.SHA256.Digester()
	content = io.TeeReader(content, digester.Hash())
	if size > 0 {
		if err := b.secrets.scanFile(ctx, name, content); err != nil {
			return err
		}
	}
	_, err := io.Copy(io.Discard, content)
	b.files[name] = digester.Digest()
	return err
}

// packagedComponents may come from the machine's own packages, and then have no digest in a bundle's manifest.
var packagedComponents = []string{"containerd", "runc", "cni-plugins"}

func (b *bundleContents) checkComponents() (string, error) {
	if err := requireComponents(b.manifest); err != nil {
		return "", err
	}
	carried := slices.DeleteFunc(slices.Clone(b.manifest.Components), func(c manifests.Component) bool {
		return c.SHA256 == "" && slices.Contains(packagedComponents, c.Name)
	})
	for _, c := range carried {
		file := c.Path
		for hops := 0; b.links[file] != "" && hops < 40; hops++ {
			file = b.links[file]
		}
		if sum := b.files[file]; sum != digest.NewDigestFromEncoded(digest.SHA256, c.SHA256) {
			return "", fmt.Errorf("%s has the digest %q, and the manifest says %q", c.Path, sum, c.SHA256)
		}
	}
	packaged := len(b.manifest.Components) - len(carried)
	return fmt.Sprintf("%d binaries match their digests, and %d come from packages", len(carried), packaged), nil
}
