package layers

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"net/url"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/nodebake/nodebake/internal/build/apt"
	"github.com/nodebake/nodebake/internal/build/bake"
	"github.com/nodebake/nodebake/internal/cache"
	"github.com/nodebake/nodebake/internal/limit"
	"github.com/nodebake/nodebake/manifests"
)

// system is a root file system to make from packages.
type system struct {
	packages []string
	// provided names a package that others ask for and that the system does without.
	provided string
}

// status is dpkg's database before the install: one empty package that stands in for s.provided.
func (s system) status() []byte {
	return fmt.Appendf(nil, "Package: %s\nStatus: install ok installed\nMaintainer: nodebake\nArchitecture: all\nVersion: 1\nProvides: %s\n"+
		"Description: stands in for what this system does without\n\n", bake.PlaceholderPackage, s.provided)
}

func aptConfig(r *manifests.Recipe) (apt.Config, error) {
	conf := apt.Config{
		Release: r.Base.Release, Arch: r.Base.Arch, Components: r.Base.Components,
		Mirror: r.Base.Mirror, Security: r.Base.Security == nil || *r.Base.Security,
	}
	for i, repo := range r.Base.Repositories {
		key := []byte(repo.Key)
		if apt.KeyExtension(key) != ".asc" {
			var err error
			if key, err = limit.ReadFile(localPath(r, repo.Key)); err != nil {
				return conf, r.Errorf(fmt.Sprintf("base.repositories[%d].key", i), "%w", err)
			}
		}
		if apt.KeyExtension(key) == ".asc" {
			key = bytes.ReplaceAll(bytes.TrimPrefix(key, []byte("\ufeff")), []byte("\r"), nil)
		}
		conf.Repositories = append(conf.Repositories, apt.Source{
			Name: apt.PublicURL(repo.URL), URL: repo.URL, Suites: []string{repo.Suite}, Components: repo.Components, Key: key,
		})
	}
	return conf, nil
}

// localPath returns the host's path of a file that the recipe names.
func localPath(r *manifests.Recipe, p string) string {
	if filepath.IsAbs(p) {
		return p
	}
	return filepath.Join(r.Dir, p)
}

// sourcesDigest covers what decides which packages can be chosen, but not the mirror that serves them.
func (b *baker) sourcesDigest() string {
	c := b.aptConf
	inputs := []any{c.Release, c.Arch, c.Components, c.Security}
	for _, s := range c.Repositories {
		inputs = append(inputs, s.Name, s.Suites, s.Components, s.Key)
	}
	return cache.Key(inputs...)
}

func isDebFile(entry string) bool { return isURL(entry) || strings.HasSuffix(entry, ".deb") }

func isURL(entry string) bool { return strings.Contains(entry, "://") }

// debDownload describes base.packages[i], a URL. It has no place for a digest, so the lock's is the first.
func (b *baker) debDownload(i int) download {
	entry := b.recipe.Base.Packages[i]
	name := "package"
	if u, err := url.Parse(entry); err == nil {
		name = path.Base(u.Path)
	}
	return download{part: "base", field: fmt.Sprintf("base.packages[%d]", i), name: name, Download: manifests.Download{URLs: []string{entry}}, unpinned: true}
}

// debFile is one of the recipe's own .deb files, copied into the cache.
type debFile struct {
	*apt.Deb
	sha256 string
}

func (b *baker) debFiles(ctx context.Context) ([]debFile, error) {
	var debs []debFile
	for i, entry := range b.recipe.Base.Packages {
		if !isDebFile(entry) {
			continue
		}
		field := fmt.Sprintf("base.packages[%d]", i)
		var blob cache.Blob
		var err error
		if isURL(entry) {
			blob, err = b.get(ctx, b.debDownload(i))
		} else {
			blob, err = b.cacheLocal(field, entry)
		}
		if err != nil {
			return nil, err
		}
		deb, err := apt.OpenDeb(blob.Path)
		if err != nil {
			return nil, b.recipe.Errorf(field, "%w", err)
		}
		if deb.Architecture != "all" && deb.Architecture != b.recipe.Base.Arch {
			return nil, b.recipe.Errorf(field, "the package %s is for %s, and the image for %s", deb.Package, deb.Architecture, b.recipe.Base.Arch)
		}
		debs = append(debs, debFile{deb, blob.SHA256})
	}
	return debs, nil
}

// cacheLocal copies a file of the recipe's into the cache, where it cannot change between being hashed and being used.
func (b *baker) cacheLocal(field, name string) (cache.Blob, error) {
	f, err := os.Open(localPath(b.recipe, name))
	if err != nil {
		return cache.Blob{}, b.recipe.Errorf(field, "%w", err)
	}
	defer f.Close()
	blob, err := b.cache.Put(f)
	if err != nil {
		return cache.Blob{}, b.recipe.Errorf(field, "%w", err)
	}
	return blob, nil
}

// locateUnknown points each missing package at its line in the recipe.
func (k *locker) locateUnknown(part string, err error) error {
	if joined, ok := err.(interface{ Unwrap() []error }); ok {
		var located []error
		for _, e := range joined.Unwrap() {
			located = append(located, k.locateUnknown(part, e))
		}
		return errors.Join(located...)
	}
	if unknown, ok := errors.AsType[*apt.UnknownError](err); ok {
		if i := slices.Index(k.recipe.Base.Packages, unknown.Package); i >= 0 {
			part = fmt.Sprintf("base.packages[%d]", i)
		} else if unknown.Package == k.recipe.Base.Kernel {
			part = "base.kernel"
		}
		for _, name := range k.featureNames() {
			if i := slices.Index(k.recipe.Features[name].Packages, unknown.Package); i >= 0 {
				part = featureField(name, "packages", i)
			}
		}
	}
	return k.recipe.Errorf(part, "%w", err)
}
