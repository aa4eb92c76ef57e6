package oci

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/opencontainers/go-digest"
	v1 "github.com/opencontainers/image-spec/specs-go/v1"
)

// annotationName holds the full reference where Docker and containerd put only the tag in v1.AnnotationRefName.
const annotationName = "io.containerd.image.name"

// listed is an image in the table of contents of a layout or a "docker save" file.
type listed struct {
	v1.Descriptor
	name string // may be empty, or only a tag
}

func refName(d v1.Descriptor) string {
	return cmp.Or(d.Annotations[annotationName], d.Annotations[v1.AnnotationRefName])
}

func parseLayout(indexJSON []byte) ([]listed, error) {
	var index v1.Index
	if err := json.Unmarshal(indexJSON, &index); err != nil {
		return nil, fmt.Errorf("%s is corrupt: %w", v1.ImageIndexFile, err)
	}
	all := make([]listed, len(index.Manifests))
	for i, d := range index.Manifests {
		all[i] = listed{d, refName(d)}
	}
	return all, nil
}

// mirroredImage finds r in the mirror, where nothing but its own name will do.
func mirroredImage(indexJSON []byte, r ref, arch string) (digest.Digest, error) {
	all, err := parseLayout(indexJSON)
	if err != nil {
		return "", err
	}
	found := filter(all, func(l listed) bool { return r.isNamed(l.name) })
	if found == nil {
		return "", errors.New("the image is not listed there")
	}
	return single(found, r, arch)
}

// localImage finds r in a file or directory that the recipe names. If that holds just one
// image, r may put it in another registry or project, and may name one that has no name.
func localImage(all []listed, r ref, arch string) (digest.Digest, error) {
	if len(all) == 0 {
		return "", errors.New("it holds no image")
	}
	if found := filter(all, func(l listed) bool { return r.isNamed(l.name) }); found != nil {
		return single(found, r, arch)
	}
	if found := filter(all, func(l listed) bool { return l.name == r.tag }); found != nil {
		return single(found, r, arch)
	}
	if slices.ContainsFunc(all, func(l listed) bool { return l.name != all[0].name && l.Digest != all[0].Digest }) {
		return "", notNamed(all, r)
	}
	only, err := single(all, r, arch)
	if err != nil {
		return "", err
	}
	named := filter(all, func(l listed) bool { return l.name != "" })
	if named != nil && !slices.ContainsFunc(named, func(l listed) bool { return isSameRelease(l.name, r) }) {
		return "", fmt.Errorf("%w; correct the reference, or to give that image this name write %s@%s", notNamed(named, r), r, only)
	}
	return only, nil
}

// isSameRelease reports whether a name differs from r only in its registry and project.
func isSameRelease(name string, r ref) bool {
	other, err := parseRef(name)
	return err == nil && path.Base(other.path) == path.Base(r.path) && other.tag == r.tag
}

func notNamed(all []listed, r ref) error {
	var names []string
	for _, l := range all {
		names = append(names, cmp.Or(l.name, l.Digest.String()))
	}
	return fmt.Errorf("none of its images is named %s (it has %s)", r, strings.Join(names, ", "))
}

// single picks from entries of one name, which some tools write once for each platform.
func single(found []listed, r ref, arch string) (digest.Digest, error) {
	fit := filter(found, func(l listed) bool { return l.Platform == nil || isFor(l.Descriptor, arch) })
	if fit == nil {
		var variants []v1.Descriptor
		for _, l := range found {
			variants = append(variants, l.Descriptor)
		}
		return "", noVariant(r.String(), arch, variants...)
	}
	for _, l := range fit {
		if l.Digest != fit[0].Digest {
			return "", fmt.Errorf("both %s and %s could be %s; add the digest of one to the reference", fit[0].Digest, l.Digest, r)
		}
	}
	return fit[0].Digest, nil
}

func filter(all []listed, keep func(listed) bool) (kept []listed) {
	for _, l := range all {
		if keep(l) {
			kept = append(kept, l)
		}
	}
	return kept
}
