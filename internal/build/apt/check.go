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

// CheckBinaries returns apt's version, if the host has every binary that locking and building run.
func CheckBinaries(ctx context.Context) (string, error) {
	if err := findApt(); err != nil {
		return "", err
	}
	var version string
	for _, binary := range []string{"dpkg-deb", aptHelper, "apt-config", "apt-cache", "apt-get"} {
		out, err := exec.CommandContext(ctx, binary, "--version").Output()
		if err != nil {
			return "", fmt.Errorf("%s does not run: %w; reinstall the packages apt and dpkg, or fix PATH or apt's configuration", binary, err)
		}
		version, _, _ = strings.Cut(string(out), "\n")
	}
	return version, nil
}

func findApt() error {
	if _, err := exec.LookPath("apt-get"); err != nil {
		return errors.New("packages are resolved and downloaded with apt, which this host lacks: " +
			"build on Debian or Ubuntu, or in a container of one")
	}
	return nil
}

// CheckDir rejects a directory that apt's configuration cannot name.
func CheckDir(dir string) error {
	if strings.ContainsAny(dir, "\"\n") {
		return fmt.Errorf("apt cannot work in %q: choose a cache whose path has no quote or newline", dir)
	}
	return nil
}

// Check validates a source's URL without contacting its server. It does not quote a bad URL, which may hold a password.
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
