package manifests

import (
	"strings"
	"testing"
)

func TestExcludeAndMountPoints(t *testing.T) {
	for entry, want := range map[string]string{
		`{path: /a, from: a, exclude: ["*.log", "!a.log", "*.log"]}`: "",
		`{path: /a, from: a, exclude: ["*.log", "[a"]}`:              `files[0].exclude[1]: "[a" is not a pattern`,
		`{path: /a, from: a, exclude: [../b]}`:                       "files[0].exclude[0]: ",
		`{path: /a, content: a, exclude: [b]}`:                       "files[0].exclude: applies only to a folder or an archive",

		"{path: /proc/sys/vm/swappiness, content: a}": "files[0].path: each boot mounts a new /proc over the image's, so no node would see this; set a kernel parameter in /etc/sysctl.d",
		"{path: /sys/a, content: a}":                  "mounts a new /sys",
		"{path: /dev/shm/a, content: a}":              "mounts a new /dev",
		"{path: /run, from: a}":                       "mounts a new /run",
		"{path: /var/run/a, content: a}":              "mounts a new /var/run",
		"{path: /system/a, content: a}":               "",
	} {
		_, err := ParseRecipe("r.yaml", []byte(recipeWith("files: ["+entry+"]")))
		if (err == nil) != (want == "") || err != nil && !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", entry, err, want)
		}
	}
}
