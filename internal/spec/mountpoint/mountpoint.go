// Package mountpoint knows the directories of an image that every boot mounts something over.
package mountpoint

import (
	"fmt"
	"strings"
)

// cures says, for each such directory, how to get the effect that a file there was meant to have.
// /var/run and /var/lock are links into /run.
var cures = map[string]string{
	"/proc":     "set a kernel parameter in /etc/sysctl.d",
	"/sys":      "write the value with a line in /etc/tmpfiles.d, or a udev rule",
	"/dev":      "make the device with a line in /etc/tmpfiles.d, or a udev rule",
	"/run":      "put the file in /etc, or have a line in /etc/tmpfiles.d make it",
	"/var/run":  "put the file in /etc, or have a line in /etc/tmpfiles.d make it",
	"/var/lock": "have a line in /etc/tmpfiles.d make it",
}

// Above returns the mount point that a clean path is or lies in, or "".
func Above(p string) string {
	for dir := range cures {
		if rest, ok := strings.CutPrefix(p, dir); ok && (rest == "" || rest[0] == '/') {
			return dir
		}
	}
	return ""
}

// Error explains why an image can hold nothing in a mount point.
func Error(dir string) error {
	return fmt.Errorf("each boot mounts a new %s over the image's, so no node would see this; %s", dir, cures[dir])
}
