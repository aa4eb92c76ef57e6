package install

import (
	"cmp"
	"fmt"
	"io/fs"
	"strings"

	"github.com/moby/sys/user"

	"github.com/nodebake/nodebake/internal/agent/host"
)

// owner is a file's owner, and the mode that the file gets together with it. A name, if there is one, overrides its number.
type owner struct {
	User, Group string
	UID, GID    int
	Mode        fs.FileMode
}

// resolve returns the owner's IDs on a machine. The ID for an unknown name is 0.
func (o owner) resolve(h *host.Host) (uid, gid int, err error) {
	uid, userErr := o.resolveUser(h)
	gid, groupErr := o.resolveGroup(h)
	return uid, gid, cmp.Or(userErr, groupErr)
}

func (o owner) resolveUser(h *host.Host) (int, error) {
	switch o.User {
	case "":
		return o.UID, nil
	case "root":
		return 0, nil
	}
	users, err := user.ParsePasswdFilter(strings.NewReader(h.Text("/etc/passwd")), func(u user.User) bool { return u.Name == o.User })
	if len(users) == 0 {
		return 0, cmp.Or(err, fmt.Errorf("this machine has no user %q", o.User))
	}
	return users[0].Uid, nil
}

func (o owner) resolveGroup(h *host.Host) (int, error) {
	switch o.Group {
	case "":
		return o.GID, nil
	case "root":
		return 0, nil
	}
	groups, err := user.ParseGroupFilter(strings.NewReader(h.Text("/etc/group")), func(g user.Group) bool { return g.Name == o.Group })
	if len(groups) == 0 {
		return 0, cmp.Or(err, fmt.Errorf("this machine has no group %q", o.Group))
	}
	return groups[0].Gid, nil
}
