package account

import (
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/moby/sys/user"

	"github.com/nodebake/nodebake/internal/agent/host"
)

func lookupUser(h *host.Host, name string) (user.User, bool) {
	found, _ := user.ParsePasswdFilter(strings.NewReader(h.Text("/etc/passwd")), func(u user.User) bool { return u.Name == name })
	if len(found) == 0 {
		return user.User{}, false
	}
	return found[0], true
}

func lookupGroup(h *host.Host, name string) (user.Group, bool) {
	found, _ := user.ParseGroupFilter(strings.NewReader(h.Text("/etc/group")), func(g user.Group) bool { return g.Name == name })
	if len(found) == 0 {
		return user.Group{}, false
	}
	return found[0], true
}

func groupExists(h *host.Host, name string) bool {
	_, exists := lookupGroup(h, name)
	return exists
}

// LookupOwner returns the IDs for USER or USER:GROUP, where each is a name
// or a number. A part that is empty, or is reported as unknown, gives root's ID.
func LookupOwner(h *host.Host, owner string) (uid, gid int, err error) {
	userName, groupName, _ := strings.Cut(owner, ":")
	u, userExists := lookupUser(h, userName)
	g, groupExists := lookupGroup(h, groupName)
	uid, userErr := ownerID(userName, u.Uid, userExists, "/etc/passwd")
	gid, groupErr := ownerID(groupName, g.Gid, groupExists, "/etc/group")
	return uid, gid, errors.Join(userErr, groupErr)
}

func ownerID(name string, listedID int, listed bool, file string) (int, error) {
	if id, err := strconv.Atoi(name); err == nil || name == "" || name == "root" {
		return id, nil
	}
	if !listed {
		return 0, fmt.Errorf("%.40q is not in %s", name, file)
	}
	return listedID, nil
}
