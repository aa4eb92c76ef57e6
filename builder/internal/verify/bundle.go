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

// IsBundle goes by the name too, so that a bundle whose start is damaged is reported as one.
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

// bundleVerifier reads a bundle once, and then compares what it saw with the manifest.
type bundleVerifier struct {
	path     string
	options  Options
	manifest *manifests.Manifest
	// files are digests by path, and links the targets of symlinks.
	files   map[string]digest.Digest
	links   map[string]string
	images  bundleImages
	secrets bundleSecrets
}

// Bundle checks a bundle.
func Bundle(ctx context.Context, file string, o Options) (Report, error) {
	v := newBundleVerifier(file, o)
	checks, err := run(ctx, file, v.checks())
	return Report{Checks: checks, Manifest: v.manifest}, err
}

func newBundleVerifier(file string, o Options) *bundleVerifier {
	return &bundleVerifier{
		path: file, options: o, files: map[string]digest.Digest{}, links: map[string]string{},
		images:  bundleImages{blobs: map[digest.Digest]*imageDocument{}, names: map[string][]digest.Digest{}},
		secrets: bundleSecrets{found: map[string]string{}},
	}
}

func (v *bundleVerifier) checks() []check {
	return []check{
		{"file", true, v.read},
		{"components", false, v.components},
		{"cached images", false, v.cachedImages},
		{secretsCheck, false, v.noSecrets},
	}
}

func (v *bundleVerifier) read(ctx context.Context) (string, error) {
	f, err := os.Open(v.path)
	if err != nil {
		return "", err
	}
	defer f.Close()
	r, err := bundle.NewReader(ctx, f)
	if err != nil {
		return "", err
	}
	defer r.Close()
	if err := requireChecksum(f); err != nil {
		return "", err
	}
	v.manifest = r.Index.Manifest
	if err := v.secrets.scripts(ctx, r.Index.Run); err != nil {
		return "", err
	}
	for {
		h, err := r.Next()
		if errors.Is(err, io.EOF) {
			return fmt.Sprintf("a bundle of %s for %s, Kubernetes %s", v.manifest.Name, v.manifest.Arch, strings.Join(v.manifest.Kubernetes, " and ")), nil
		}
		if err != nil {
			return "", err
		}
		if err := v.member(ctx, h, r); err != nil {
			return "", fmt.Errorf("%s: %w", mtree.Printable(h.Name), err)
		}
	}
}

// requireChecksum refuses a bundle without zstd's optional checksum, which is all that most of its files are compared with.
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
		return errors.New("it does not start with a zstd frame that has a checksum, so damage would not show; use the file that nodebake wrote")
	}
	return nil
}

func (v *bundleVerifier) member(ctx context.Context, h *tar.Header, content io.Reader) error {
	switch h.Name {
	case bundle.AgentMember:
		return v.file(ctx, paths.Agent, h.Size, content)
	case bundle.ImagesMember, bundle.KeptImagesMember:
		return v.images.read(tar.NewReader(content))
	}
	switch prefix, name, _ := strings.Cut(h.Name, "/"); prefix + "/" {
	case bundle.DebMembers:
		return v.secrets.deb(ctx, strings.TrimSuffix(name, ".deb"), content)
	case bundle.AptMembers, bundle.RootMembers:
		return v.entry(ctx, "/"+name, h, content)
	}
	return nil
}

// entry takes a member that is installed at name.
func (v *bundleVerifier) entry(ctx context.Context, name string, h *tar.Header, content io.Reader) error {
	switch {
	case h.Typeflag == tar.TypeLink:
		target := "/" + strings.TrimPrefix(h.Linkname, bundle.RootMembers)
		v.files[name] = v.files[target]
		v.secrets.link(name, target)
	case h.Typeflag == tar.TypeSymlink && path.IsAbs(h.Linkname):
		v.links[name] = h.Linkname
	case h.Typeflag == tar.TypeSymlink:
		v.links[name] = path.Join(path.Dir(name), h.Linkname)
	default:
		return v.file(ctx, name, h.Size, content)
	}
	return nil
}

func (v *bundleVerifier) file(ctx context.Context, name string, size int64, content io.Reader) error {
	digester := digest.SHA256.Digester()
	content = io.TeeReader(content, digester.Hash())
	if size > 0 {
		if err := v.secrets.file(ctx, name, content); err != nil {
			return err
		}
	}
	_, err := io.Copy(io.Discard, content)
	v.files[name] = digester.Digest()
	return err
}

// packagedComponents may come from the machine's own packages, and then have no digest in a bundle's manifest.
var packagedComponents = []string{"containerd", "runc", "cni-plugins"}

func (v *bundleVerifier) components(context.Context) (string, error) {
	if err := requireComponents(v.manifest); err != nil {
		return "", err
	}
	carried := slices.DeleteFunc(slices.Clone(v.manifest.Components), func(c manifests.Component) bool {
		return c.SHA256 == "" && slices.Contains(packagedComponents, c.Name)
	})
	for _, c := range carried {
		file := c.Path
		for hops := 0; v.links[file] != "" && hops < 40; hops++ {
			file = v.links[file]
		}
		if sum := v.files[file]; sum != digest.NewDigestFromEncoded(digest.SHA256, c.SHA256) {
			return "", fmt.Errorf("%s has the digest %q, and the manifest says %q", c.Path, sum, c.SHA256)
		}
	}
	return fmt.Sprintf("%d programs match their digests, and %d come from packages", len(carried), len(v.manifest.Components)-len(carried)), nil
}
