package scan

import (
	"archive/tar"
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"path"
	"slices"
	"strings"

	"github.com/nodebake/nodebake/builder/internal/ext4"
	"github.com/nodebake/nodebake/builder/internal/format"
	"github.com/nodebake/nodebake/builder/internal/osv"
	"github.com/nodebake/nodebake/internal/build/imagestore"
	"github.com/nodebake/nodebake/internal/build/inventory"
	"github.com/nodebake/nodebake/internal/build/tree"
	"github.com/nodebake/nodebake/internal/spec/bundle"
	"github.com/nodebake/nodebake/internal/spec/paths"
	"github.com/nodebake/nodebake/manifests"
)

func mayBeGo(mode, size int64) bool { return mode&0o111 != 0 && size >= inventory.SmallestGoBinary }

// diskPrograms finds the Go binaries outside the cached container images.
func diskPrograms(ctx context.Context, d format.Disk, m *manifests.Manifest) (programs []inventory.Artifact, err error) {
	root, err := d.Root()
	if err != nil {
		return nil, err
	}
	err = root.Walk(ctx, "/", func(info *ext4.Info) error {
		if info.Path == imagestore.Root {
			return fs.SkipDir
		}
		if info.Type != tree.File || !mayBeGo(int64(info.Mode), info.Size) {
			return nil
		}
		content, err := info.Open()
		if err != nil {
			return err
		}
		if build := inventory.ReadGo(content); build != nil {
			programs = append(programs, inventory.Artifact{Path: info.Path, Go: build})
		}
		return nil
	})
	return withVersions(programs, m), err
}

// bundlePrograms finds the Go binaries among a bundle's files.
func bundlePrograms(ctx context.Context, name string, m *manifests.Manifest) (programs []inventory.Artifact, err error) {
	file, err := os.Open(name)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	r, err := bundle.NewReader(ctx, file)
	if err != nil {
		return nil, err
	}
	defer r.Close()
	// A binary's modules cannot be read from a stream.
	spool, err := os.CreateTemp("", "nodebake-scan-")
	if err != nil {
		return nil, err
	}
	defer spool.Close()
	if err := os.Remove(spool.Name()); err != nil {
		return nil, err
	}
	for {
		member, err := r.Next()
		if errors.Is(err, io.EOF) {
			return withVersions(programs, m), nil
		}
		if err != nil {
			return nil, err
		}
		at, isFile := strings.CutPrefix(member.Name, bundle.RootMembers)
		if member.Name == bundle.AgentMember {
			at, isFile = paths.Agent, true
		}
		if isFile && member.Typeflag == tar.TypeLink {
			target := path.Join("/", strings.TrimPrefix(member.Linkname, bundle.RootMembers))
			if i := slices.IndexFunc(programs, func(p inventory.Artifact) bool { return p.Path == target }); i >= 0 {
				programs = append(programs, inventory.Artifact{Path: path.Join("/", at), Go: programs[i].Go})
			}
		}
		if !isFile || member.Typeflag != tar.TypeReg || !mayBeGo(member.Mode, member.Size) {
			continue
		}
		if _, err := io.Copy(io.NewOffsetWriter(spool, 0), r); err != nil {
			return nil, err
		}
		if build := inventory.ReadGo(io.NewSectionReader(spool, 0, member.Size)); build != nil {
			programs = append(programs, inventory.Artifact{Path: path.Join("/", at), Go: build})
		}
	}
}

// withVersions gives the manifest's components their versions, which a release's binaries often do not record.
// A binary without one also gets that of a component from the same module and directory, as ctr gets containerd's.
func withVersions(programs []inventory.Artifact, m *manifests.Manifest) []inventory.Artifact {
	for _, c := range m.Components {
		i := slices.IndexFunc(programs, func(p inventory.Artifact) bool { return p.Path == c.Path })
		if i < 0 || !osv.Valid(osv.Go, c.Version) {
			continue
		}
		programs[i].Version = c.Version
		for j, other := range programs {
			isSibling := path.Dir(other.Path) == path.Dir(c.Path) && other.Go.Main.Path == programs[i].Go.Main.Path
			if isSibling && other.Version == "" && !osv.Valid(osv.Go, other.Go.Main.Version) {
				programs[j].Version = c.Version
			}
		}
	}
	return programs
}
