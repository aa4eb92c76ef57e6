package debian

import (
	"fmt"
	"regexp"
	"strconv"
)

// OldestSystemd is that of Ubuntu 24.04, the oldest release in the table.
const OldestSystemd = 255

var majorVersion = regexp.MustCompile(`^(?:\d+:)?(\d+)`)

// CheckSystemd rejects a version of the package systemd that a node cannot run.
func CheckSystemd(version string) error {
	if m := majorVersion.FindStringSubmatch(version); m != nil {
		if major, _ := strconv.Atoi(m[1]); major >= OldestSystemd {
			return nil
		}
	}
	return fmt.Errorf("its systemd is %s, which is too old: a node needs %d or later", version, OldestSystemd)
}
