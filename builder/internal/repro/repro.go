// Package repro compares the outputs of two builds that should be identical, and explains how they differ.
package repro

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/nodebake/nodebake/builder/internal/diff"
	"github.com/nodebake/nodebake/builder/internal/format"
	"github.com/nodebake/nodebake/builder/internal/output"
	"github.com/nodebake/nodebake/internal/build/sumfile"
	"github.com/nodebake/nodebake/internal/spec/paths"
	"github.com/nodebake/nodebake/manifests"
)

// Build is what one build wrote.
type Build struct {
	Manifest *manifests.Manifest
	Files    []output.File
}

// Error says how two builds from the same inputs differ.
type Error struct {
	// Outputs are the paths of the first build's files that differ, and Layers the names of the layers that do.
	Outputs, Layers []string
	// Files has a line for each path in the image that differs, which says how.
	Files []string
}

func (e *Error) Error() string {
	const maxFiles = 100
	text := "two builds gave different bytes in " + strings.Join(e.Outputs, ", ")
	if len(e.Layers) > 0 {
		text += "\nthese layers differ: " + strings.Join(e.Layers, ", ")
	}
	if len(e.Files) > 0 {
		text += "\nthese files differ:\n  " + strings.Join(e.Files[:min(len(e.Files), maxFiles)], "\n  ")
	}
	if len(e.Files) > maxFiles {
		text += fmt.Sprintf("\n  and %d more", len(e.Files)-maxFiles)
	}
	return text
}

// Compare returns an *Error unless two builds with the same options wrote the same bytes.
func Compare(ctx context.Context, first, second Build) error {
	var e Error
	for i, file := range first.Files {
		other := second.Files[i].Path
		same, err := sameOutput(ctx, first, file, other)
		if err != nil {
			return err
		}
		if same {
			continue
		}
		e.Outputs = append(e.Outputs, file.Path)
		if e.Files == nil && format.IsFormat(file.Format) {
			if e.Files, err = differingFiles(ctx, file.Path, other); err != nil {
				return err
			}
		}
	}
	if e.Outputs == nil {
		return nil
	}
	for _, layer := range first.Manifest.Layers {
		if !slices.Contains(second.Manifest.Layers, layer) {
			e.Layers = append(e.Layers, layer.Name)
		}
	}
	return &e
}

// sameOutput compares one of a build's files with the file at other.
func sameOutput(ctx context.Context, build Build, file output.File, other string) (bool, error) {
	if file.Format != sumfile.Format {
		return sameContent(ctx, file.Path, other)
	}
	// SHA256SUMS may list other images too, so only this build's lines count.
	ours, err := sumfile.Read(filepath.Dir(file.Path))
	if err != nil {
		return false, err
	}
	theirs, err := sumfile.Read(filepath.Dir(other))
	if err != nil {
		return false, err
	}
	differs := func(f output.File) bool {
		name := filepath.Base(f.Path)
		return ours.Sum(name) != theirs.Sum(name)
	}
	return !slices.ContainsFunc(build.Files, differs), nil
}

func sameContent(ctx context.Context, pathA, pathB string) (bool, error) {
	var contents [2]format.Disk
	for i, path := range []string{pathA, pathB} {
		f, err := os.Open(path)
		if err != nil {
			return false, err
		}
		defer f.Close()
		if contents[i], err = format.FromFile(f); err != nil {
			return false, err
		}
	}
	return contents[0].Equal(ctx, contents[1])
}

// differingFiles returns a line for each path that differs between two images.
func differingFiles(ctx context.Context, imageA, imageB string) ([]string, error) {
	var disks [2]format.Disk
	for i, path := range []string{imageA, imageB} {
		f, err := format.Open(ctx, path)
		if err != nil {
			return nil, err
		}
		defer f.Close()
		disks[i] = f.Disk
	}
	changes, err := diff.DiskFiles(ctx, disks[0], disks[1])
	if err != nil {
		return nil, err
	}
	var lines []string
	for _, c := range changes {
		switch {
		case c.Path == manifests.ManifestPath, c.Path == paths.FileList: // These hold the other files' digests.
		case c.Kind == diff.Removed:
			lines = append(lines, c.Path+": only in the first")
		case c.Kind == diff.Added:
			lines = append(lines, c.Path+": only in the second")
		default:
			lines = append(lines, c.Path+": "+strings.Join(c.What, ", "))
		}
	}
	return lines, nil
}
