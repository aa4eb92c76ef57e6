package tree

import (
	"cmp"
	"fmt"

	"github.com/nodebake/nodebake/internal/spec/passwd"
)

// resolveOwners turns owners' names into numbers. Unless strict, an unknown name is left alone.
func (v *View) resolveOwners(strict bool) error {
	db := passwd.Load(v.ReadFile)
	for _, l := range v.layers {
		for _, n := range l.nodes {
			if n.Shadowed || n.User == "" && n.Group == "" {
				continue
			}
			e := n.edit()
			err := cmp.Or(resolveID(&e.UID, "user", e.User, db.UID), resolveID(&e.GID, "group", e.Group, db.GID))
			if err != nil && strict {
				return &MergeError{Layer: l.name, Err: fmt.Errorf("%s: %w", e.Path, err)}
			}
		}
	}
	return nil
}

func resolveID(id *uint32, kind, name string, lookup func(string) (int, bool)) error {
	if name == "" {
		return nil
	}
	number, ok := lookup(name)
	if !ok {
		return fmt.Errorf("the image has no %s %q; add it with a package or a run script, or give its number", kind, name)
	}
	*id = uint32(number)
	return nil
}
