package sandbox

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"strconv"
	"strings"
)

// subordinateRange returns the first id of a range in file that is this user's and large enough.
func subordinateRange(ctx context.Context, file string) (string, error) {
	uid := strconv.Itoa(os.Geteuid())
	// id(1) also knows users from LDAP and the like, which os/user does not without cgo.
	out, _ := exec.CommandContext(ctx, "id", "-un").Output()
	name := strings.TrimSpace(string(out))
	if name == "" {
		name = uid
	}
	data, _ := os.ReadFile(file)
	for line := range strings.Lines(string(data)) {
		f := strings.Split(strings.TrimSpace(line), ":")
		if len(f) != 3 || f[0] != name && f[0] != uid {
			continue
		}
		if count, err := strconv.Atoi(f[2]); err == nil && count >= ids-1 {
			return f[1], nil
		}
	}
	return "", fmt.Errorf("building without root needs %d subordinate ids, and %s gives %s no such range; as root, with a range that is free, run:\n"+
		"    usermod --add-subuids 100000-165535 --add-subgids 100000-165535 %s", ids, file, name, name)
}

// identityMap turns a process's own id map into one for a child namespace that
// keeps the ids below 65536 as they are.
func identityMap(own string) []byte {
	var out []byte
	for line := range strings.Lines(own) {
		var first, outside, count int64
		if n, _ := fmt.Sscan(line, &first, &outside, &count); n == 3 && first < ids {
			out = fmt.Appendf(out, "%d %d %d\n", first, first, min(count, ids-first))
		}
	}
	return out
}
