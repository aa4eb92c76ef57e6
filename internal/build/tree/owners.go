package tree

import (
	"bytes"
	"cmp"
	"fmt"
	"slices"

	"github.com/moby/sys/user"
)

// resolveOwners turns owners' names into numbers. Unless strict, an unknown name is left alone.
func (v *View) resolveOwners(strict bool) error {
	users, groups := v.accounts()
	for _, l := range v.layers {
		for _, n := range l.nodes {
			if n.Shadowed || n.User == "" && n.Group == "" {
				continue
			}
			e := n.edit()
			err := cmp.Or(resolveID(&e.UID, "user", e.User, users), resolveID(&e.GID, "group", e.Group, groups))
			if err != nil && strict {
				return &MergeError{Layer: l.name, Err: fmt.Errorf("%s: %w", e.Path, err)}
			}
		}
	}
	return nil
}

func resolveID(id *uint32, kind, name string, known map[string]uint32) error {
	if name == "" {
		return nil
	}
	number, ok := known[name]
	if !ok {
		return fmt.Errorf("the image has no %s %q; add it with a package or a run script, or give its number", kind, name)
	}
	*id = number
	return nil
}

// accounts returns the ids in /etc/passwd and /etc/group, by name. As in libc, the first line with a name counts.
// Without readable files, only root is known.
func (v *View) accounts() (users, groups map[string]uint32) {
	users, groups = map[string]uint32{}, map[string]uint32{}
	passwdFile, _ := v.ReadFile("/etc/passwd")
	userList, _ := user.ParsePasswd(bytes.NewReader(passwdFile))
	for _, u := range slices.Backward(userList) {
		users[u.Name] = uint32(u.Uid)
	}
	groupFile, _ := v.ReadFile("/etc/group")
	groupList, _ := user.ParseGroup(bytes.NewReader(groupFile))
	for _, g := range slices.Backward(groupList) {
		groups[g.Name] = uint32(g.Gid)
	}
	users["root"], groups["root"] = 0, 0
	return users, groups
}
