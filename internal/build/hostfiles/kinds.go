package hostfiles

import (
	"bytes"
	"io"
	"io/fs"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/nodebake/nodebake/internal/build/sumfile"
	"github.com/nodebake/nodebake/internal/cache"
	"github.com/nodebake/nodebake/internal/limit"
	"github.com/nodebake/nodebake/manifests"
)

const (
	manifestSuffix = ".manifest.json"
	spdxSuffix     = ".spdx.json"
)

var (
	versionControlNames = strings.Fields(".git .hg .svn .bzr .jj .sl .pijul .repo _darcs CVS .fslckout _FOSSIL_")
	// unfinishedName is the name of an output or a lock until it is complete.
	unfinishedName = regexp.MustCompile(`^\.nodebake-([0-9]+|[A-Z2-7]{26})$`)
)

func isVersionControl(name string) bool { return slices.Contains(versionControlNames, name) }

// isRepository recognizes git's directory under any name, as git does.
func isRepository(files fs.FS, dir string) bool { return hasAll(files, dir, "HEAD", "objects", "refs") }

func isCache(files fs.FS, dir string) bool {
	return hasAll(files, dir, cache.Blobs, cache.Trees, cache.Partial, cache.Locks, cache.Temporary)
}

func hasAll(files fs.FS, dir string, names ...string) bool {
	for _, name := range names {
		if _, err := fs.Stat(files, path.Join(dir, name)); err != nil {
			return false
		}
	}
	return true
}

// isOutput reports whether a build wrote a file, given the images that were built in its directory.
func (b Build) isOutput(name string, images map[string]bool) bool {
	if unfinishedName.MatchString(name) || name == sumfile.Name && len(images) > 0 {
		return true
	}
	return slices.ContainsFunc(b.OutputSuffixes, func(suffix string) bool {
		image, ok := strings.CutSuffix(name, suffix)
		return ok && images[image]
	})
}

// imagesIn returns the names of the images that were, or are being, built in a directory.
func (b Build) imagesIn(files fs.FS, dir string, info fs.FileInfo, entries []fs.DirEntry) map[string]bool {
	images := map[string]bool{}
	if b.isOutputDir(info) {
		images[b.Name] = true
	}
	for _, entry := range entries {
		for _, suffix := range []string{manifestSuffix, spdxSuffix} {
			if image, ok := strings.CutSuffix(entry.Name(), suffix); ok && isBuiltIn(files, dir, image) {
				images[image] = true
			}
		}
	}
	return images
}

// isBuiltIn looks for an image's manifest, or for the SBOM, which a bundle has too.
func isBuiltIn(files fs.FS, dir, image string) bool {
	stem := path.Join(dir, image)
	return bytes.Contains(head(files, stem+manifestSuffix, 256), []byte(`"`+manifests.APIVersion+`"`)) ||
		bytes.Contains(head(files, stem+spdxSuffix, 4096), []byte(`"Tool: nodebake-`))
}

// isLock recognizes any recipe's lock: building one variant must not change another's image.
func isLock(files fs.FS, name string) bool {
	if path.Ext(name) != ".lock" && !bytes.Contains(head(files, name, 256), []byte(`"`+manifests.KindLock+`"`)) {
		return false
	}
	_, err := manifests.ParseLock(head(files, name, limit.Document))
	return err == nil
}

// head returns the start of a regular file, or nil. The code that copies the file reports why it cannot be read.
func head(files fs.FS, name string, size int64) []byte {
	if info, err := fs.Stat(files, name); err != nil || !info.Mode().IsRegular() {
		return nil
	}
	f, err := files.Open(name)
	if err != nil {
		return nil
	}
	defer f.Close()
	data, _ := io.ReadAll(io.LimitReader(f, size))
	return data
}
