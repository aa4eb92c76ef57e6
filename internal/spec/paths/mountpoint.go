package paths

import (
	"fmt"
	"strings"
)

// mountPoints are the directories of an image that every boot mounts something over. Each has
// the way to get the effect that a file there was meant to have. /var/run and /var/lock are links into /run.
var mountPoints = map[string]string{
	"/proc":     "set a kernel parameter in /etc/sysctl.d",
	"/sys":      "write the value with a line in /etc/tmpfiles.d, or a udev rule",
	"/dev":      "make the device with a line in /etc/tmpfiles.d, or a udev rule",
	"/run":      "put the file in /etc, or have a line in /etc/tmpfiles.d make it",
	"/var/run":  "put the file in /etc, or have a line in /etc/tmpfiles.d make it",
	"/var/lock": "have a line in /etc/tmpfiles.d make it",
}

// Within reports whether the clean path p is dir or is in it.
func Within(p, dir string) bool {
	rest, ok := strings.CutPrefix(p, strings.TrimSuffix(dir, "/"))
	return ok && (p == dir || strings.HasPrefix(rest, "/"))
}

// MountPoint returns the directory that every boot mounts over the clean path p, or "".
func MountPoint(p string) string {
	for dir := range mountPoints {
		if Within(p, dir) {
			return dir
		}
	}
	return ""
}

// MountPointError explains why an image cannot hold anything in a directory that MountPoint returned.
func MountPointError(dir string) error {
	return fmt.Errorf("each boot mounts a new %s over the image's, so no node would see this; %s", dir, mountPoints[dir])
}
