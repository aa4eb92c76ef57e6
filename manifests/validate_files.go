package manifests

import (
	"errors"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/nodebake/nodebake/internal/ignore"
	"github.com/nodebake/nodebake/internal/lazyregexp"
	"github.com/nodebake/nodebake/internal/spec/paths"
	"github.com/nodebake/nodebake/internal/yamldoc"
)

var (
	accountName = lazyregexp.New(`^[A-Za-z_][\w.-]{0,30}[\w.$-]?$`)
	hexDigits   = lazyregexp.New(`^[0-9a-f]*$`)
)

// files lets directories and archives share a path, because their contents are merged.
func (v recipeValidator) files(field string, files []File) {
	type use struct {
		field  string
		single bool
	}
	byPath := map[string]use{}
	each(field, files, func(field string, f File) {
		single := v.file(field, f)
		if earlier, seen := byPath[f.Path]; seen && (single || earlier.single) {
			v.add(field+".path", "duplicate of %s.path", earlier.field)
		} else if f.Path != "" {
			byPath[f.Path] = use{field, single}
		}
	})
}

// file validates f, and reports whether it is known to be a single file.
func (v recipeValidator) file(field string, f File) (single bool) {
	v.absolutePath(field+".path", f.Path)
	v.fileSource(field, f)
	single = !f.Extract && (f.Content != nil || len(f.URLs) > 0)
	if f.From != "" {
		if info := v.local(field+".from", f.From); info != nil {
			single = !f.Extract && !info.IsDir()
			if f.Extract && info.IsDir() {
				v.add(field+".extract", "needs an archive, but from is a directory")
			}
		}
	}
	// Duplicates are allowed, because a pattern may be repeated after a negation.
	each(field+".exclude", f.Exclude, func(field, text string) {
		if _, err := ignore.Parse(text); err != nil {
			v.add(field, "%v", err)
		}
	})
	if single && len(f.Exclude) > 0 && !v.failed(field+".extract") {
		v.add(field+".exclude", "applies only to a directory or an archive; remove it")
	}
	if dir := paths.MountPoint(f.Path); dir != "" {
		v.add(field+".path", "%v", paths.MountPointError(dir))
	}
	if single && f.Path == "/" && !v.failed(field+".extract") {
		v.add(field+".path", "/ is a directory; give the file's whole path")
	}
	v.mode(field+".mode", f.Mode)
	if f.Owner != "" && !isOwner(f.Owner) {
		v.add(field+".owner", "%s is not USER or USER:GROUP, by name or number", quote(f.Owner))
	}
	for _, old := range slices.Sorted(maps.Keys(f.RewriteRegistry)) {
		at := yamldoc.Key(field+".rewriteRegistry", old)
		v.registry(at, old)
		v.registry(at, f.RewriteRegistry[old])
	}
	return single
}

func (v recipeValidator) fileSource(field string, f File) {
	var sources []string
	if f.Content != nil {
		sources = append(sources, "content")
	}
	if f.From != "" {
		sources = append(sources, "from")
	}
	if len(f.URLs) > 0 {
		sources = append(sources, "urls")
	}
	switch {
	case len(sources) > 1:
		v.add(field, "has %s; want exactly one source", strings.Join(sources, " and "))
	case len(sources) == 0 && !v.failed(field+".content", field+".from", field+".urls"):
		v.add(field, "needs a source: content, from or urls")
	}
	if f.Extract && f.Content != nil {
		v.add(field+".extract", "needs an archive, in from or urls, not content")
	}
	digestKeys := v.download(field, f.Download)
	if len(f.URLs) == 0 && len(sources) > 0 {
		for _, key := range digestKeys {
			v.add(field+"."+key, "applies only to urls; remove it")
		}
	}
}

// download validates d, and returns which of the digest keys and checksumURL it has.
func (v recipeValidator) download(field string, d Download) (digestKeys []string) {
	eachUnique(v.validator, field+".urls", d.URLs, func(field, text string) string {
		v.url(field, text, "https", "http")
		return text
	})
	for _, digest := range []struct {
		key, value string
		digits     int
	}{{"sha256", d.SHA256, 64}, {"sha512", d.SHA512, 128}, {"sha1", d.SHA1, 40}} {
		if digest.value == "" {
			continue
		}
		digestKeys = append(digestKeys, digest.key)
		if !hexDigits.MatchString(digest.value) {
			v.add(field+"."+digest.key, "want %d hexadecimal digits and nothing else", digest.digits)
		} else if len(digest.value) != digest.digits {
			v.add(field+"."+digest.key, "want %d hexadecimal digits, not %d", digest.digits, len(digest.value))
		}
	}
	if d.ChecksumURL != "" {
		digestKeys = append(digestKeys, "checksumURL")
		v.url(field+".checksumURL", d.ChecksumURL, "https", "http")
	}
	switch {
	case len(d.URLs) == 0:
	case len(digestKeys) > 1:
		v.add(field, "has %s; want exactly one of them", strings.Join(digestKeys, " and "))
	case len(digestKeys) == 0 && !v.failed(field+".sha256", field+".sha512", field+".sha1", field+".checksumURL"):
		v.add(field, "urls need a digest: add sha256, sha512, sha1 or checksumURL")
	}
	return digestKeys
}

func isOwner(owner string) bool {
	user, group, hasGroup := strings.Cut(owner, ":")
	return isAccount(user) && (!hasGroup || isAccount(group))
}

func isAccount(s string) bool {
	id, err := strconv.ParseUint(s, 10, 32)
	// The highest ID means "no change" to chown.
	return err == nil && id < 1<<32-1 || accountName.MatchString(s)
}

// local validates a path on the build host. It returns nil if the path is invalid or was not looked up.
func (v recipeValidator) local(field, name string) fs.FileInfo {
	switch {
	case strings.Contains(name, "://"):
		v.add(field, "want a local path, not a URL")
		return nil
	case hasControl(name):
		v.add(field, "a path cannot hold a line break or another control character")
		return nil
	}
	v.recordLocalPath(field, name)
	if v.dir == "" {
		return nil
	}
	full := name
	if !filepath.IsAbs(name) {
		full = filepath.Join(v.dir, name)
	}
	info, err := os.Stat(full)
	switch {
	case errors.Is(err, fs.ErrNotExist) && full != name:
		v.add(field, "%s does not exist; a relative path starts from %s", full, v.source.describeDir(field))
	case errors.Is(err, fs.ErrNotExist):
		v.add(field, "%s does not exist", full)
	case err != nil:
		v.add(field, "%v", err)
	case !info.IsDir() && !info.Mode().IsRegular():
		v.add(field, "%s is neither a file nor a directory", full)
	default:
		return info
	}
	return nil
}

// localFile is local for a path that must be a file. It reports whether it has found one.
func (v recipeValidator) localFile(field, name string) bool {
	info := v.local(field, name)
	if info != nil && info.IsDir() {
		v.add(field, "%s is a directory; want a file", name)
	}
	return info != nil && !info.IsDir()
}

func (v recipeValidator) recordLocalPath(field, name string) {
	if v.localPaths != nil {
		v.localPaths[field] = name
	}
}
