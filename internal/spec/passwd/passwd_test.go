package passwd

import (
	"io/fs"
	"testing"
)

// load takes text as both files: a group's ID is in the same column as a user's.
func load(text string) Database {
	return Load(func(string) ([]byte, error) { return []byte(text), nil })
}

func TestMalformedIDIsNeverRoot(t *testing.T) {
	for _, id := range []string{"", "x", "12x", "-1", "0x0", "4294967296", "99999999999999999999"} {
		db := load("app:x:" + id + ":1000::/:/bin/sh\n")
		if uid, found := db.UID("app"); found {
			t.Errorf("the UID %q gives %d", id, uid)
		}
		if gid, found := db.GID("app"); found {
			t.Errorf("the GID %q gives %d", id, gid)
		}
		if u, found := load("app:x:1000:" + id + "::/:/bin/sh\n").Users["app"]; found {
			t.Errorf("the primary GID %q gives %d", id, u.Gid)
		}
	}
}

func TestLookup(t *testing.T) {
	listed := load("app:x\napp:x:7:7::/:\napp:x:8:8::/:\nroot:x:9:9::/:\n")
	unreadable := Load(func(string) ([]byte, error) { return nil, fs.ErrNotExist })
	for _, test := range []struct {
		db    Database
		name  string
		id    int
		found bool
	}{
		{listed, "app", 7, true},
		{listed, "root", 0, true},
		{listed, "other", 0, false},
		{unreadable, "root", 0, true},
		{unreadable, "app", 0, false},
	} {
		for _, lookup := range []func(string) (int, bool){test.db.UID, test.db.GID} {
			if id, found := lookup(test.name); id != test.id || found != test.found {
				t.Errorf("%s: got %d, %t; want %d, %t", test.name, id, found, test.id, test.found)
			}
		}
	}
}
