package builder

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"path"
	"slices"
	"strings"

	"github.com/nodebake/nodebake/builder/internal/ext4"
	"github.com/nodebake/nodebake/internal/build/imagestore"
	"github.com/nodebake/nodebake/internal/build/tree"
	"github.com/nodebake/nodebake/internal/spec/paths"
	"github.com/nodebake/nodebake/manifests"
)

// Space says where the bytes of an image's file system go. Used and Free add up to Size, and Parts to Used.
type Space struct {
	Size int64 `json:"size"`
	Used int64 `json:"used"`
	Free int64 `json:"free"`
	// Parts are the largest first. A file counts with the blocks that it takes, and once however many names it has.
	Parts []SpacePart `json:"parts"`
}

// SpacePart is one use of the file system.
type SpacePart struct {
	Name string `json:"name"`
	Size int64  `json:"size"`
}

// ImageSize is the room that a cached image takes on the disk.
type ImageSize struct {
	Ref  string `json:"ref"`
	Size int64  `json:"size"`
	// Shared is the part of Size that other cached images use too.
	Shared int64 `json:"shared"`
}

const (
	partImages   = "container images"
	partPackages = "other packages"
	partOther    = "other files"
	partMounter  = "mounter"
	partOverhead = "file system overhead"
)

// fixedParts names the parts that are known by a file or folder.
func fixedParts() map[string]string {
	parts := map[string]string{}
	for name, paths := range map[string][]string{
		partImages:       {imagestore.Root},
		partMounter:      {path.Dir(paths.Mounter)},
		"Kubernetes":     {paths.KubernetesDir, paths.CredentialProviderDir},
		"CNI plugins":    {paths.CNIBinDir, "/usr/lib/cni"},
		"kernel":         {"/boot", "/usr/lib/modules", "/usr/lib/firmware"},
		"nodebake-agent": {paths.Agent},
	} {
		for _, p := range paths {
			parts[p] = name
		}
	}
	return parts
}

// spaceSorter gives each path of an image to a part.
type spaceSorter struct {
	root *ext4.FS
	// trees hold for all below a path too, and outrank files.
	trees, files map[string]string
	// resolved has folders' paths without symlinks.
	resolved map[string]string
}

func newSpaceSorter(root *ext4.FS, m *manifests.Manifest) (*spaceSorter, error) {
	s := &spaceSorter{root: root, trees: fixedParts(), files: map[string]string{}, resolved: map[string]string{}}
	ofPackage := map[string]string{}
	for _, f := range m.Features {
		for _, p := range f.Files {
			s.claim(p, "feature "+f.Name)
		}
		for _, name := range f.Packages {
			ofPackage[name] = "feature " + f.Name
		}
	}
	lists, err := root.ReadDir("/var/lib/dpkg/info")
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	for _, list := range lists {
		name, isList := strings.CutSuffix(path.Base(list.Path), ".list")
		if !isList {
			continue
		}
		paths, err := root.ReadFile(list.Path)
		if err != nil {
			return nil, err
		}
		name, _, _ = strings.Cut(name, ":")
		for p := range strings.Lines(string(paths)) {
			s.claim(strings.TrimSuffix(p, "\n"), cmp.Or(ofPackage[name], partPackages))
		}
	}
	return s, nil
}

// claim notes a path that may lead through symlinks. What several parts claim, as packages do folders, is the packages'.
func (s *spaceSorter) claim(p, part string) {
	dir := path.Dir(p)
	if _, known := s.resolved[dir]; !known {
		s.resolved[dir] = dir
		if info, err := s.root.Stat(dir); err == nil {
			s.resolved[dir] = info.Path
		}
	}
	p = path.Join(s.resolved[dir], path.Base(p))
	if other := s.files[p]; other != "" && other != part {
		part = partPackages
	}
	s.files[p] = part
}

func (s *spaceSorter) partOf(p string) string {
	for above := p; above != ""; above = above[:strings.LastIndexByte(above, '/')] {
		if part := s.trees[above]; part != "" {
			return part
		}
	}
	if dir, name := path.Split(p); strings.HasSuffix(dir, "bin/") && (name == "ctr" || name == "runc" || strings.HasPrefix(name, "containerd")) {
		return "containerd and runc"
	}
	return cmp.Or(s.files[p], partOther)
}

// measureSpace walks the file system once. Its overhead is what no file or folder accounts for.
func measureSpace(ctx context.Context, root *ext4.FS, m *manifests.Manifest) (Space, []ImageSize, error) {
	holdings, err := imagestore.Holdings(root.ReadFile, m.Images)
	if err != nil {
		return Space{}, nil, err
	}
	sorter, err := newSpaceSorter(root, m)
	if err != nil {
		return Space{}, nil, err
	}
	parts, held, linked := map[string]int64{partOverhead: root.Used()}, map[string]int64{}, map[ext4.Identity]string{}
	err = root.Walk(ctx, "/", func(e *ext4.Info) error {
		part, from := sorter.partOf(e.Path), partOverhead
		if e.Type != tree.Dir && e.Links > 1 {
			// The mounter borrows the system's files, so it gives way to any other name.
			if from = cmp.Or(linked[e.Identity()], from); from != partOverhead && from != partMounter {
				return nil
			}
			linked[e.Identity()] = part
		}
		parts[from] -= e.Allocated
		parts[part] += e.Allocated
		held[imagestore.HoldingOf(e.Path)] += e.Allocated
		return nil
	})
	if err != nil {
		return Space{}, nil, err
	}
	if parts[partOverhead] < 0 {
		return Space{}, nil, errors.New("its files take more blocks than the file system says are in use; check it with e2fsck")
	}
	space := Space{Size: root.Size(), Used: root.Used(), Free: root.Size() - root.Used()}
	for name, size := range parts {
		if size > 0 {
			space.Parts = append(space.Parts, SpacePart{name, size})
		}
	}
	slices.SortFunc(space.Parts, func(a, b SpacePart) int { return cmp.Or(cmp.Compare(b.Size, a.Size), cmp.Compare(a.Name, b.Name)) })
	return space, imageSizes(m.Images, holdings, held), nil
}

func imageSizes(images []manifests.CachedImage, holdings [][]string, sizeOf map[string]int64) []ImageSize {
	users := map[string]int{}
	for _, p := range slices.Concat(holdings...) {
		users[p]++
	}
	sizes := make([]ImageSize, len(images))
	for i, image := range images {
		sizes[i].Ref = image.Ref
		for _, p := range holdings[i] {
			if sizes[i].Size += sizeOf[p]; users[p] > 1 {
				sizes[i].Shared += sizeOf[p]
			}
		}
	}
	return sizes
}
