package apt

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"os"
	"os/exec"
	"strings"
)

// CheckPrograms returns apt's version, if the host has all that locking and building run.
func CheckPrograms(ctx context.Context) (string, error) {
	if err := findApt(); err != nil {
		return "", err
	}
	var out []byte
	for _, program := range []string{"dpkg-deb", aptHelper, "apt-config", "apt-cache", "apt-get"} {
		var err error
		if out, err = exec.CommandContext(ctx, program, "--version").Output(); err != nil {
			return "", fmt.Errorf("%s does not run: %w; reinstall the packages apt and dpkg, or mend PATH or apt's configuration", program, err)
		}
	}
	version, _, _ := strings.Cut(string(out), "\n")
	return version, nil
}

func findApt() error {
	if _, err := exec.LookPath("apt-get"); err != nil {
		return errors.New("packages are resolved and downloaded with apt, which this host lacks: build on Debian or Ubuntu, or in a container of one")
	}
	return nil
}

// CheckFolder refuses a folder that apt's configuration cannot name.
func CheckFolder(dir string) error {
	if strings.ContainsAny(dir, "\"\n") {
		return fmt.Errorf("apt cannot work in %q: choose a cache whose path has no quote or newline", dir)
	}
	return nil
}

// Check finds what is wrong with a source's URL without asking its server. It quotes no bad URL, which may hold a password.
func (s Source) Check() error {
	u, err := url.Parse(s.URL)
	if err != nil || u.Scheme == "" || strings.ContainsAny(s.URL, " \t\n") {
		return errors.New("it is not a URL such as https://HOST/debian")
	}
	if u.Scheme == "file" {
		_, err := os.Stat(u.Path)
		return err
	}
	if _, err := os.Stat("/usr/lib/apt/methods/" + u.Scheme); err != nil {
		return errors.New("apt has no method for its URL's scheme")
	}
	return nil
}

// IsSnapshot reports whether the source is the archive that is used when no other is known.
func (s Source) IsSnapshot() bool { return strings.HasPrefix(s.URL, snapshotURL+"/") }
