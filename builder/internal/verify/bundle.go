package verify

import (
	"archive/tar"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path"
	"slices"
	"strings"

	"github.com/opencontainers/go-digest"
	v1 "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/nodebake/nodebake/internal/bundle"
	"github.com/nodebake/nodebake/internal/imagestore"
	"github.com/nodebake/nodebake/internal/nodepath"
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
	manifest *manifests.Manifest
	// files are digests by path, and links the targets of symlinks.
	files map[string]digest.Digest
	links map[string]string
	// blobs are those that match their names, and names what the images' names lead to.
	blobs map[digest.Digest]bool
	names map[string][]digest.Digest
}

// Bundle checks a bundle.
func Bundle(ctx context.Context, file string, _ Options) (Report, error) {
	v := &bundleVerifier{
		path: file, files: map[string]digest.Digest{}, links: map[string]string{}, blobs: map[digest.Digest]bool{}, names: map[string][]digest.Digest{},
	}
	checks, err := run(ctx, file, []check{{"file", true, v.read}, {"components", false, v.components}, {"cached images", false, v.images}})
	return Report{Checks: checks, Manifest: v.manifest}, err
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
	v.manifest = r.Index.Manifest
	for {
		h, err := r.Next()
		if errors.Is(err, io.EOF) {
			return fmt.Sprintf("a bundle of %s for %s, Kubernetes %s", v.manifest.Name, v.manifest.Arch, strings.Join(v.manifest.Kubernetes, " and ")), nil
		}
		if err == nil {
			err = v.member(h, r)
		}
		if err != nil {
			return "", err
		}
	}
}

func (v *bundleVerifier) member(h *tar.Header, content io.Reader) (err error) {
	name, inRoot := strings.CutPrefix(h.Name, bundle.RootMembers)
	switch {
	case h.Name == bundle.AgentMember:
		v.files[nodepath.Agent], err = digest.FromReader(content)
	case h.Name == bundle.ImagesMember || h.Name == bundle.KeptImagesMember:
		err = v.layout(tar.NewReader(content))
	case !inRoot:
	case h.Typeflag == tar.TypeLink:
		v.files["/"+name] = v.files["/"+strings.TrimPrefix(h.Linkname, bundle.RootMembers)]
	case h.Typeflag == tar.TypeSymlink && path.IsAbs(h.Linkname):
		v.links["/"+name] = h.Linkname
	case h.Typeflag == tar.TypeSymlink:
		v.links["/"+name] = path.Join("/", path.Dir(name), h.Linkname)
	default:
		v.files["/"+name], err = digest.FromReader(content)
	}
	return err
}

func (v *bundleVerifier) layout(r *tar.Reader) error {
	for {
		h, err := r.Next()
		switch {
		case errors.Is(err, io.EOF):
			return nil
		case err != nil:
			return err
		case h.Name == v1.ImageIndexFile:
			var index v1.Index
			if err := json.NewDecoder(r).Decode(&index); err != nil {
				return err
			}
			for _, m := range index.Manifests {
				name := m.Annotations[imagestore.NameAnnotation]
				v.names[name] = append(v.names[name], m.Digest)
			}
		case strings.HasPrefix(h.Name, v1.ImageBlobsDir):
			sum, err := digest.FromReader(r)
			if err != nil {
				return err
			}
			if v.blobs[sum] = true; sum.Encoded() != path.Base(h.Name) {
				return fmt.Errorf("the images' %s has the digest %s", h.Name, sum)
			}
		}
	}
}

func (v *bundleVerifier) components(context.Context) (string, error) {
	carried := slices.DeleteFunc(slices.Clone(v.manifest.Components), func(c manifests.Component) bool { return c.SHA256 == "" })
	for _, c := range carried {
		file := c.Path
		for hops := 0; v.links[file] != "" && hops < 40; hops++ {
			file = v.links[file]
		}
		if sum := v.files[file]; sum != digest.NewDigestFromEncoded(digest.SHA256, c.SHA256) {
			return "", fmt.Errorf("%s has the digest %q, and the manifest says %s", c.Path, sum, c.SHA256)
		}
	}
	return fmt.Sprintf("%d programs match their digests, and %d come from packages", len(carried), len(v.manifest.Components)-len(carried)), nil
}

func (v *bundleVerifier) images(context.Context) (string, error) {
	for _, image := range v.manifest.Images {
		target := digest.Digest(image.Digest)
		for _, name := range image.Names() {
			// Two references to one image may lead through different indexes, and its id names only one of them.
			named := slices.Contains(v.names[name], target) || name == image.ID && v.names[name] != nil
			if !named || !v.blobs[target] || !v.blobs[digest.Digest(image.ID)] {
				return "", fmt.Errorf("the bundle does not hold %s as the manifest describes it", name)
			}
		}
	}
	return fmt.Sprintf("%d, in %d blobs that match their digests", len(v.manifest.Images), len(v.blobs)), nil
}
