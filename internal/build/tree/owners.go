package tree

import (
	"fmt"
	"strconv"
	"strings"
)

// resolveOwners turns owners' names into numbers. Unless strict, an unknown name is left alone.
func (v *View) resolveOwners(strict bool) error {
	users, groups := v.accounts("/etc/passwd"), v.accounts("/etc/group")
	for _, l := range v.layers {
		for _, n := range l.nodes {
			if n.Shadowed || n.User == "" && n.Group == "" {
				continue
			}
			n.edit()
			for _, owner := range []struct {
				kind, name string
				known      map[string]uint32
				id         *uint32
			}{{"user", n.User, users, &n.UID}, {"group", n.Group, groups, &n.GID}} {
				if id, ok := owner.known[owner.name]; ok {
					*owner.id = id
				} else if owner.name != "" && strict {
					return &MergeError{Layer: l.name, Err: fmt.Errorf(
						"%s: the image has no %s %q; add it with a package or a run script, or give its number", n.Path, owner.kind, owner.name)}
				}
			}
		}
	}
	return nil
}

// accounts reads the names and numbers of a passwd or group file.
func (v *View) accounts(file string) map[string]uint32 {
	ids := map[string]uint32{}
	data, _ := v.ReadFile(file) // without the file, only root is known
	for line := range strings.Lines("root::0\n" + string(data)) {
		fields := strings.Split(strings.TrimSpace(line), ":")
		if len(fields) < 3 || fields[0] == "" {
			continue
		}
		if _, seen := ids[fields[0]]; seen {
			continue
		}
		if id, err := strconv.ParseUint(fields[2], 10, 32); err == nil {
			ids[fields[0]] = uint32(id)
		}
	}
	return ids
}
