package install

import (
	"bytes"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/nodebake/nodebake/internal/build/tree"
	"github.com/nodebake/nodebake/layers/internal/debian"
	"github.com/nodebake/nodebake/layers/internal/sysprep"
)

// stanzaFiles are dpkg's and debconf's databases. Each is a list of stanzas, sorted by their first lines.
var stanzaFiles = []string{debian.StatusPath, "/var/cache/debconf/config.dat", "/var/cache/debconf/templates.dat"}

var errNotIndependent = errors.New("two installs have changed it")

// mergeChanges applies to root what a second install has changed. Both started from origin.
func mergeChanges(root, origin *tree.Builder, changes *tree.Tree) error {
	for _, theirs := range changes.Entries {
		theirs.Opaque = false
		ours, before := root.Find(theirs.Path), origin.Find(theirs.Path)
		var err error
		switch {
		case theirs.Implied, sameFile(&theirs, before), sameFile(&theirs, ours), sysprep.IsLeftover(theirs.Path):
		case slices.Contains(stanzaFiles, theirs.Path) && ours != nil && before != nil && theirs.Type == tree.File:
			err = mergeStanzaFile(root, before, ours, &theirs)
		case !sameFile(ours, before), theirs.Type == tree.Deleted, theirs.LinkID != 0:
			err = errNotIndependent
		default:
			err = root.Add(theirs)
		}
		if err != nil {
			return fmt.Errorf("%s: %w", theirs.Path, err)
		}
	}
	return nil
}

// sameFile compares two entries, either of which may be absent.
func sameFile(a, b *tree.Entry) bool {
	if a == nil || b == nil {
		return a == b
	}
	return a.Type == b.Type && a.Mode == b.Mode && a.UID == b.UID && a.GID == b.GID && a.SHA256 == b.SHA256 && a.Target == b.Target &&
		len(a.Xattrs)+len(b.Xattrs) == 0 && (a.Type != tree.File || a.Seconds() == b.Seconds())
}

func mergeStanzaFile(root *tree.Builder, before, ours, theirs *tree.Entry) error {
	var versions [3]map[string]string
	for i, e := range []*tree.Entry{before, ours, theirs} {
		text, err := e.ReadAll()
		if err != nil {
			return err
		}
		versions[i] = stanzas(string(text))
	}
	old, merged, changed := versions[0], versions[1], versions[2]
	for _, key := range slices.Concat(slices.Collect(maps.Keys(old)), slices.Collect(maps.Keys(changed))) {
		switch {
		case changed[key] == old[key], changed[key] == merged[key]:
		case merged[key] == old[key]:
			merged[key] = changed[key]
		default:
			return errNotIndependent
		}
	}
	var text bytes.Buffer
	for _, key := range slices.Sorted(maps.Keys(merged)) {
		text.WriteString(merged[key])
	}
	return root.AddFile(*ours, &text)
}

// stanzas returns each stanza, with the empty line after it, by its first line.
func stanzas(text string) map[string]string {
	all := map[string]string{}
	for stanza := range strings.SplitAfterSeq(text, "\n\n") {
		key, _, _ := strings.Cut(stanza, "\n")
		all[key] += stanza
	}
	return all
}
