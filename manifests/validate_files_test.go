package manifests

import (
	"testing"
)

func TestExcludeAndMountPoints(t *testing.T) {
	for entry, want := range map[string]string{
		`{path: /a, from: a, exclude: ["*.log", "!a.log", "*.log"]}`: "",
		`{path: /a, from: a, exclude: ["*.log", "[a"]}`:              "files[0].exclude[1]",
		`{path: /a, from: a, exclude: [../b]}`:                       "files[0].exclude[0]",
		`{path: /a, content: a, exclude: [b]}`:                       "files[0].exclude: applies only",

		"{path: /proc/sys/vm/swappiness, content: a}": "files[0].path: /etc/sysctl.d",
		"{path: /sys/a, content: a}":                  "files[0].path: new /sys",
		"{path: /dev/shm/a, content: a}":              "files[0].path: new /dev",
		"{path: /run, from: a}":                       "files[0].path: new /run",
		"{path: /var/run/a, content: a}":              "files[0].path: new /var/run",
		"{path: /system/a, content: a}":               "",
	} {
		_, err := ParseRecipe("r.yaml", []byte(recipeWith("files: ["+entry+"]")))
		wantProblem(t, entry, err, want)
	}
}
