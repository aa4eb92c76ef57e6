package install

import (
	"cmp"
	"fmt"
	"io/fs"

	"github.com/nodebake/nodebake/internal/agent/host"
	"github.com/nodebake/nodebake/internal/spec/passwd"
)

// owner is a file's owner, and the mode that the file gets together with it. A name, if there is one, overrides its number.
type owner struct {
	User, Group string
	UID, GID    int
	Mode        fs.FileMode
}

// resolve returns the owner's IDs on a machine. The ID for an unknown name is 0.
func (o owner) resolve(h *host.Host) (uid, gid int, err error) {
	db := passwd.Load(h.ReadFile)
	uid, userErr := resolveID("user", o.User, o.UID, db.UID)
	gid, groupErr := resolveID("group", o.Group, o.GID, db.GID)
	return uid, gid, cmp.Or(userErr, groupErr)
}

func resolveID(kind, name string, number int, lookup func(string) (int, bool)) (int, error) {
	if name == "" {
		return number, nil
	}
	id, found := lookup(name)
	if !found {
		return 0, fmt.Errorf("this machine has no %s %q", kind, name)
	}
	return id, nil
}
