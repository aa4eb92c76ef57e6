// Package mtree writes and reads an image's list of files, and compares files with it.
// The list is in the format of mtree(5). The agent shares the package, so it needs only the standard library.
package mtree

import (
	"cmp"
	"encoding/base64"
	"encoding/binary"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
)

// Type is the kind of an entry, by mtree's name for it.
type Type string

// The kinds of entry.
const (
	Dir         Type = "dir"
	File        Type = "file"
	Symlink     Type = "link"
	CharDevice  Type = "char"
	BlockDevice Type = "block"
	FIFO        Type = "fifo"
	Socket      Type = "socket"
)

// Entry describes one path.
type Entry struct {
	Path           string // absolute and clean
	Type           Type
	Mode, UID, GID uint32
	// SHA256 is in hex. A list says nothing of the size or content of a file that has none.
	SHA256 string
	Size   int64
	Target string

	device string
	xattrs string // as keywords, each after a space
}

// SetDevice gives a device its number.
func (e *Entry) SetDevice(major, minor uint32) { e.device = fmt.Sprintf("linux,%d,%d", major, minor) }

// AddXattr adds an extended attribute. They must come in the order of their names.
func (e *Entry) AddXattr(name string, value []byte) {
	if strings.HasPrefix(name, "system.posix_acl_") {
		value = canonicalACL(value)
	}
	e.xattrs += " xattr." + escape(name) + "=" + base64.StdEncoding.EncodeToString(value)
}

// canonicalACL returns an ACL as Linux gives it back, with no ID in the entries that name no user or group.
func canonicalACL(acl []byte) []byte {
	const headerSize, entrySize, user, group = 4, 8, 0x02, 0x08
	acl = slices.Clone(acl)
	for at := headerSize; at+entrySize <= len(acl); at += entrySize {
		if tag := binary.LittleEndian.Uint16(acl[at:]); tag != user && tag != group {
			binary.LittleEndian.PutUint32(acl[at+4:], math.MaxUint32)
		}
	}
	return acl
}

// String returns the entry as a line that stands alone, with its whole path.
func (e Entry) String() string {
	return string(e.appendKeywords([]byte("."+escape(e.Path)), &Entry{Mode: unset, UID: unset, GID: unset}))
}

const unset = math.MaxUint32

// appendKeywords leaves out the values that equal those in defaults.
func (e *Entry) appendKeywords(b []byte, defaults *Entry) []byte {
	if e.Type != defaults.Type {
		b = append(append(b, " type="...), e.Type...)
	}
	if e.Mode != defaults.Mode {
		b = strconv.AppendUint(append(b, " mode=0"...), uint64(e.Mode), 8)
	}
	if e.UID != defaults.UID {
		b = strconv.AppendUint(append(b, " uid="...), uint64(e.UID), 10)
	}
	if e.GID != defaults.GID {
		b = strconv.AppendUint(append(b, " gid="...), uint64(e.GID), 10)
	}
	if e.SHA256 != "" {
		b = strconv.AppendInt(append(b, " size="...), e.Size, 10)
		b = append(append(b, " sha256="...), e.SHA256...)
	}
	if e.Target != "" {
		b = append(append(b, " link="...), escape(e.Target)...)
	}
	if e.device != "" {
		b = append(append(b, " device="...), e.device...)
	}
	return append(b, e.xattrs...)
}

// setKeywords ignores unknown keywords, which a later release may add.
func (e *Entry) setKeywords(keywords string) (err error) {
	number := func(text string, base, bits int) (n uint64) {
		n, err = strconv.ParseUint(text, base, bits)
		return n
	}
	var xattrs strings.Builder
	for word := range strings.SplitSeq(keywords, " ") {
		switch key, value, _ := strings.Cut(word, "="); key {
		case "type":
			e.Type = Type(value)
		case "mode":
			e.Mode = uint32(number(value, 8, 12))
		case "uid":
			e.UID = uint32(number(value, 10, 32))
		case "gid":
			e.GID = uint32(number(value, 10, 32))
		case "size":
			e.Size = int64(number(value, 10, 63))
		case "sha256":
			e.SHA256 = value
		case "link":
			e.Target, err = unescape(value)
		case "device":
			e.device = value
		default:
			if strings.HasPrefix(key, "xattr.") {
				xattrs.WriteString(" " + word)
			}
		}
		if err != nil {
			return fmt.Errorf("%.100q is not valid", word)
		}
	}
	e.xattrs = xattrs.String()
	return nil
}

// Differences says how now differs from e, with a phrase for each property.
func (e *Entry) Differences(now *Entry) []string {
	if e.Type != now.Type {
		return []string{fmt.Sprintf("type %s, not %s", now.Type, e.Type)}
	}
	var list []string
	if e.SHA256 != "" && e.SHA256 != now.SHA256 {
		list = append(list, "content")
	}
	if e.Target != now.Target {
		list = append(list, fmt.Sprintf("target %q, not %q", now.Target, e.Target))
	}
	if e.device != now.device {
		list = append(list, fmt.Sprintf("device %s, not %s", now.device, e.device))
	}
	if e.Mode != now.Mode {
		list = append(list, fmt.Sprintf("mode %04o, not %04o", now.Mode, e.Mode))
	}
	if e.UID != now.UID || e.GID != now.GID {
		list = append(list, fmt.Sprintf("owner %d:%d, not %d:%d", now.UID, now.GID, e.UID, e.GID))
	}
	if e.xattrs != now.xattrs {
		list = append(list, "xattrs")
	}
	return list
}

func isSpecial(c byte) bool { return c <= ' ' || c > '~' || strings.IndexByte(`\#=*?[`, c) >= 0 }

// escape writes in octal the bytes that are special in a list, or are not printable ASCII.
func escape(s string) string {
	var b []byte
	done := 0
	for i := range len(s) {
		if isSpecial(s[i]) {
			b, done = fmt.Appendf(append(b, s[done:i]...), `\%03o`, s[i]), i+1
		}
	}
	if b == nil {
		return s
	}
	return string(b) + s[done:]
}

func unescape(s string) (string, error) {
	var b []byte
	for {
		before, rest, found := strings.Cut(s, `\`)
		if !found {
			return string(b) + s, nil
		}
		c, err := strconv.ParseUint(rest[:min(3, len(rest))], 8, 8)
		if err != nil || len(rest) < 3 {
			return "", fmt.Errorf("%.100q has a broken escape", s)
		}
		b, s = append(append(b, before...), byte(c)), rest[3:]
	}
}

// Printable returns a path as it is, or quoted if it could be mistaken for other output.
func Printable(p string) string {
	if quoted := strconv.Quote(p); quoted[1:len(quoted)-1] != p {
		return quoted
	}
	return p
}

// ComparePaths gives the order of a list: a directory before its content, and names in byte order.
func ComparePaths(a, b string) int {
	for i := range min(len(a), len(b)) {
		switch {
		case a[i] == b[i]:
		case a[i] == '/':
			return -1
		case b[i] == '/':
			return 1
		default:
			return cmp.Compare(a[i], b[i])
		}
	}
	return cmp.Compare(len(a), len(b))
}

// IsBelow reports whether p is somewhere in the directory dir.
func IsBelow(p, dir string) bool {
	return len(p) > len(dir) && strings.HasPrefix(p, dir) && (dir == "/" || p[len(dir)] == '/')
}
