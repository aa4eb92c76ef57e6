package account

import (
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/moby/sys/user"

	"github.com/nodebake/nodebake/internal/agent/host"
	"github.com/nodebake/nodebake/internal/spec/passwd"
)

func lookupUser(h *host.Host, name string) (user.User, bool) {
	u, exists := passwd.Load(h.ReadFile).Users[name]
	return u, exists
}

func groupExists(h *host.Host, name string) bool {
	_, exists := passwd.Load(h.ReadFile).Groups[name]
	return exists
}

// LookupOwner returns the IDs for USER or USER:GROUP, where each is a name
// or a number. A part that is empty, or is reported as unknown, gives root's ID.
func LookupOwner(h *host.Host, owner string) (uid, gid int, err error) {
	userName, groupName, _ := strings.Cut(owner, ":")
	db := passwd.Load(h.ReadFile)
	uid, userErr := ownerID(userName, db.UID, "/etc/passwd")
	gid, groupErr := ownerID(groupName, db.GID, "/etc/group")
	return uid, gid, errors.Join(userErr, groupErr)
}

func ownerID(name string, lookup func(string) (int, bool), file string) (int, error) {
	if id, err := strconv.Atoi(name); err == nil || name == "" {
		return id, nil
	}
	id, found := lookup(name)
	if !found {
		return 0, fmt.Errorf("%.40q is not in %s", name, file)
	}
	return id, nil
}
