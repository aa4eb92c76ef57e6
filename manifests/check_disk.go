package manifests

import (
	"path"
	"regexp"
	"slices"

	"github.com/nodebake/nodebake/internal/spec/sealed"
)

// mountPath has none of the characters that mean something among a mount's options.
var mountPath = regexp.MustCompile(`^(/[A-Za-z0-9._-]+)+$`)

func (c *recipeChecker) disk(d Disk) {
	if _, ok := parseSize(d.Size); !ok && d.Size != sizeAuto {
		c.add("disk.size", "want auto or a size such as 8GiB: a whole number of MiB up to 16TiB, in MiB, GiB or TiB")
	}
	c.choice("disk.mode", d.Mode, diskModes())
	if d.Mode == DiskWritable && len(d.Writable) > 0 {
		c.add("disk.writable", "all of a writable root is; this is for disk.mode: %s", DiskSealed)
	}
	readOnly, writable := sealed.Reserved()
	list(&c.checker, "disk.writable", d.Writable, func(field, dir string) string {
		if !mountPath.MatchString(dir) || path.Clean(dir) != dir {
			c.add(field, `want a folder such as /opt/data, in letters, digits, ".", "_" and "-", with no final "/"`)
		} else if other := sealed.Overlap(dir, readOnly); other != "" {
			c.add(field, "%s must stay verified", other)
		} else if other := sealed.Overlap(dir, writable); other != "" {
			c.add(field, "%s is writable already; writable folders cannot hold one another", other)
		} else {
			writable = slices.Concat(writable, []string{dir})
		}
		return ""
	})
}

// secureBoot leaves the files to the build: whoever only locks or validates need not have the key.
func (c *recipeChecker) secureBoot(s *SecureBoot) {
	if s == nil {
		return
	}
	for _, f := range []struct{ field, name string }{{"secureBoot.key", s.Key}, {"secureBoot.cert", s.Cert}} {
		// The value is not shown, since it may be the key itself.
		if c.required(f.field, f.name) && (hasControl(f.name) || len(f.name) > 1000) {
			c.add(f.field, "want the path of a file, not its content")
		} else if c.locals != nil {
			c.locals[f.field] = f.name
		}
	}
}
