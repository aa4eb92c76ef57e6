package filesource

import (
	"bytes"
	"cmp"
	"io"
	"maps"
	"regexp"
	"slices"
	"strings"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"

	"github.com/nodebake/nodebake/internal/build/tree"
)

var (
	// beforeReference matches the text up to where an image reference may start: not inside a name, a path or
	// a web URL; but after a shell's ${NAME:- or ${NAME-, an escaped line break or tab, or a scheme for images.
	beforeReference = regexp.MustCompile(`(^|[^A-Za-z0-9._/@-]|:-|\$\{\w+-|\\[nrt]|\b(docker|oci)://)$`)
	// afterHost matches what follows a registry in a reference, also where that is a variable's default.
	afterHost = regexp.MustCompile(`^\}*/`)
	// afterPath matches what follows a registry with a path, which may be a whole repository.
	afterPath = regexp.MustCompile(`^($|[^A-Za-z0-9._-])`)
)

// rewriter replaces registries in the image references of text files. Of two that match, the longer wins.
type rewriter struct {
	registries map[string]string
	olds       []string // the longest first
	anyOld     *regexp.Regexp
	used       map[string]bool
}

// rewriteRegistries changes the entries in place, and returns the old registries that none of them names.
func rewriteRegistries(entries []tree.Entry, registries map[string]string) (unused []string, _ error) {
	if len(registries) == 0 {
		return nil, nil
	}
	r := &rewriter{registries: registries, used: map[string]bool{}}
	r.olds = slices.SortedFunc(maps.Keys(registries), func(a, b string) int { return cmp.Or(len(b)-len(a), strings.Compare(a, b)) })
	quoted := make([]string, len(r.olds))
	for i, old := range r.olds {
		quoted[i] = regexp.QuoteMeta(old)
	}
	r.anyOld = regexp.MustCompile(strings.Join(quoted, "|"))
	for i := range entries {
		if err := r.rewriteFile(&entries[i]); err != nil {
			return nil, err
		}
	}
	return slices.DeleteFunc(r.olds, func(old string) bool { return r.used[old] }), nil
}

func (r *rewriter) rewriteFile(e *tree.Entry) error {
	if e.Type != tree.File {
		return nil
	}
	enc, err := textEncoding(e)
	if enc == nil {
		return err
	}
	content, err := e.ReadAll()
	if err != nil {
		return err
	}
	text, err := enc.NewDecoder().Bytes(content)
	if err != nil || bytes.IndexByte(text, 0) >= 0 {
		return err
	}
	changed := r.rewrite(text)
	if changed == nil {
		return nil
	}
	content, err = enc.NewEncoder().Bytes(changed)
	if err != nil {
		return err
	}
	rewritten := tree.NewFile(e.Path, e.Mode, content)
	e.Size, e.SHA256, e.Data = rewritten.Size, rewritten.SHA256, rewritten.Data
	return nil
}

// textEncoding returns the encoding that a file's byte order mark declares, so that it is written back the same way.
// Without a mark the bytes are used as they are. It returns nil for a binary file.
func textEncoding(e *tree.Entry) (encoding.Encoding, error) {
	f, err := e.Open()
	if err != nil {
		return nil, err
	}
	defer f.Close()
	start, err := io.ReadAll(io.LimitReader(f, 64<<10))
	switch {
	case err != nil:
		return nil, err
	case bytes.HasPrefix(start, []byte("\xff\xfe")):
		return unicode.UTF16(unicode.LittleEndian, unicode.IgnoreBOM), nil
	case bytes.HasPrefix(start, []byte("\xfe\xff")):
		return unicode.UTF16(unicode.BigEndian, unicode.IgnoreBOM), nil
	case bytes.IndexByte(start, 0) >= 0:
		return nil, nil
	}
	return encoding.Nop, nil
}

// rewrite returns nil if the text names none of the registries.
func (r *rewriter) rewrite(text []byte) (out []byte) {
	done := 0
	for _, found := range r.anyOld.FindAllIndex(text, -1) {
		if old := r.registryAt(text, found[0]); old != "" {
			out = append(append(out, text[done:found[0]]...), r.registries[old]...)
			done = found[0] + len(old)
			r.used[old] = true
		}
	}
	if out == nil {
		return nil
	}
	return append(out, text[done:]...)
}

// registryAt returns the old registry with which a reference starts at an offset, or "".
func (r *rewriter) registryAt(text []byte, at int) string {
	const longestVariable = 256
	if !beforeReference.Match(text[max(0, at-longestVariable):at]) {
		return ""
	}
	for _, old := range r.olds {
		rest, ok := bytes.CutPrefix(text[at:], []byte(old))
		if ok && (afterHost.Match(rest) || strings.Contains(old, "/") && afterPath.Match(rest)) {
			return old
		}
	}
	return ""
}
