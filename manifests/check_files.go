package manifests

import (
	"errors"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/nodebake/nodebake/internal/ignore"
	"github.com/nodebake/nodebake/internal/spec/mountpoint"
	"github.com/nodebake/nodebake/internal/yamldoc"
)

var (
	accountName = regexp.MustCompile(`^[A-Za-z_][\w.-]{0,30}[\w.$-]?$`)
	hexDigits   = regexp.MustCompile(`^[0-9a-f]*$`)
)

// files lets folders and archives share a path, since their contents are merged.
func (c *recipeChecker) files(list string, files []File) {
	type use struct {
		field  string
		single bool
	}
	first := map[string]use{}
	for i, f := range files {
		field := yamldoc.Index(list, i)
		single := c.file(field, f)
		if earlier, seen := first[f.Path]; seen && (single || earlier.single) {
			c.add(field+".path", "duplicate of %s.path", earlier.field)
		} else if f.Path != "" {
			first[f.Path] = use{field, single}
		}
	}
}

// file reports whether f is known to be a single file.
func (c *recipeChecker) file(field string, f File) (single bool) {
	c.absolutePath(field+".path", f.Path)
	c.fileSource(field, f)
	single = !f.Extract && (f.Content != nil || len(f.URLs) > 0)
	if f.From != "" {
		if info := c.local(field+".from", f.From); info != nil {
			single = !f.Extract && !info.IsDir()
			if f.Extract && info.IsDir() {
				c.add(field+".extract", "needs an archive, but from is a folder")
			}
		}
	}
	list(&c.checker, field+".exclude", f.Exclude, func(field, text string) string {
		if _, err := ignore.Parse(text); err != nil {
			c.add(field, "%v", err)
		}
		return "" // after a negation, a pattern may come again
	})
	if single && len(f.Exclude) > 0 && !c.failed(field+".extract") {
		c.add(field+".exclude", "applies only to a folder or an archive; remove it")
	}
	if dir := mountpoint.Above(f.Path); dir != "" {
		c.add(field+".path", "%v", mountpoint.Error(dir))
	}
	if single && f.Path == "/" && !c.failed(field+".extract") {
		c.add(field+".path", "/ is a folder; give the file's whole path")
	}
	c.mode(field+".mode", f.Mode)
	if user, group, both := strings.Cut(f.Owner, ":"); f.Owner != "" && (!isAccount(user) || both && !isAccount(group)) {
		c.add(field+".owner", "%s is not USER or USER:GROUP, by name or number", shown(f.Owner))
	}
	for _, old := range slices.Sorted(maps.Keys(f.RewriteRegistry)) {
		at := yamldoc.Key(field+".rewriteRegistry", old)
		c.registry(at, old)
		c.registry(at, f.RewriteRegistry[old])
	}
	return single
}

func (c *recipeChecker) fileSource(field string, f File) {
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
		c.add(field, "has %s; want exactly one source", strings.Join(sources, " and "))
	case len(sources) == 0 && !c.failed(field+".content", field+".from", field+".urls"):
		c.add(field, "needs a source: content, from or urls")
	}
	if f.Extract && f.Content != nil {
		c.add(field+".extract", "needs an archive, in from or urls, not content")
	}
	if checks := c.download(field, f.Download); len(f.URLs) == 0 && len(sources) > 0 {
		for _, check := range checks {
			c.add(field+"."+check, "applies only to urls; remove it")
		}
	}
}

// download returns the keys of the ways to verify it that d gives.
func (c *recipeChecker) download(field string, d Download) (checks []string) {
	list(&c.checker, field+".urls", d.URLs, func(field, text string) string {
		c.url(field, text, "https", "http")
		return text
	})
	for _, digest := range []struct {
		key, value string
		digits     int
	}{{"sha256", d.SHA256, 64}, {"sha512", d.SHA512, 128}, {"sha1", d.SHA1, 40}} {
		if digest.value == "" {
			continue
		}
		checks = append(checks, digest.key)
		if !hexDigits.MatchString(digest.value) {
			c.add(field+"."+digest.key, "want %d hexadecimal digits and nothing else", digest.digits)
		} else if len(digest.value) != digest.digits {
			c.add(field+"."+digest.key, "want %d hexadecimal digits, not %d", digest.digits, len(digest.value))
		}
	}
	if d.ChecksumURL != "" {
		checks = append(checks, "checksumURL")
		c.url(field+".checksumURL", d.ChecksumURL, "https", "http")
	}
	switch {
	case len(d.URLs) == 0:
	case len(checks) > 1:
		c.add(field, "has %s; want exactly one of them", strings.Join(checks, " and "))
	case len(checks) == 0 && !c.failed(field+".sha256", field+".sha512", field+".sha1", field+".checksumURL"):
		c.add(field, "urls need a digest: add sha256, sha512, sha1 or checksumURL")
	}
	return checks
}

func isAccount(s string) bool {
	id, err := strconv.ParseUint(s, 10, 32)
	// The highest id means "no change" to chown.
	return err == nil && id < 1<<32-1 || accountName.MatchString(s)
}

// local checks a path on the build host. It returns nil if the path is bad or was not looked up.
func (c *recipeChecker) local(field, name string) fs.FileInfo {
	switch {
	case strings.Contains(name, "://"):
		c.add(field, "want a local path, not a URL")
		return nil
	case hasControl(name):
		c.add(field, "a path cannot hold a line break or another control character")
		return nil
	case c.locals != nil:
		c.locals[field] = name
	}
	if c.dir == "" {
		return nil
	}
	full := name
	if !filepath.IsAbs(name) {
		full = filepath.Join(c.dir, name)
	}
	info, err := os.Stat(full)
	switch {
	case errors.Is(err, fs.ErrNotExist) && full != name:
		c.add(field, "%s does not exist; a relative path starts from %s", full, c.source.folderOf(field))
	case errors.Is(err, fs.ErrNotExist):
		c.add(field, "%s does not exist", full)
	case err != nil:
		c.add(field, "%v", err)
	case !info.IsDir() && !info.Mode().IsRegular():
		c.add(field, "%s is neither a file nor a folder", full)
	default:
		return info
	}
	return nil
}

func (c *recipeChecker) localFile(field, name string) {
	if info := c.local(field, name); info != nil && info.IsDir() {
		c.add(field, "%s is a folder; want a file", name)
	}
}
