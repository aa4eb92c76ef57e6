package apt

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/nodebake/nodebake/internal/limit"
)

// authFileEnv names the user's password file, in the format of apt_auth.conf(5).
const authFileEnv = "NODEBAKE_APT_AUTH_FILE"

// authFile returns the path of the user's file, which is "" for a user without a home.
func authFile() string {
	dir, err := os.UserConfigDir()
	if err != nil {
		return os.Getenv(authFileEnv)
	}
	return cmp.Or(os.Getenv(authFileEnv), filepath.Join(dir, "nodebake", "apt-auth.conf"))
}

// readCredentials returns the user's password file, followed by those of the host's apt that the user may read.
// apt uses the first entry that matches.
func readCredentials(ctx context.Context) ([]byte, error) {
	own, err := limit.ReadFile(authFile())
	skipped := os.Getenv(authFileEnv) == "" && (errors.Is(err, fs.ErrNotExist) || errors.Is(err, fs.ErrPermission))
	if err != nil && !skipped {
		return nil, fmt.Errorf("read the passwords for apt's repositories: %w", err)
	}
	all, _, err := transform.Bytes(unicode.BOMOverride(transform.Nop), own)
	if err != nil {
		return nil, fmt.Errorf("read %s: %w", authFile(), err)
	}
	all = append(all, '\n')
	parts, _ := filepath.Glob(filepath.Join(hostSetting(ctx, "Dir::Etc::netrcparts/d"), "*.conf"))
	for _, file := range append([]string{hostSetting(ctx, "Dir::Etc::netrc/f")}, parts...) {
		if content, err := limit.ReadFile(file); err == nil {
			all = append(append(all, content...), '\n')
		}
	}
	return bytes.ReplaceAll(all, []byte("\r"), nil), nil
}

// hostSetting returns a path from the configuration of the host's apt.
func hostSetting(ctx context.Context, name string) string {
	out, _ := exec.CommandContext(ctx, "apt-config", "shell", "V", name).Output()
	return cmp.Or(strings.TrimSuffix(strings.TrimPrefix(string(out), "V='"), "'\n"), os.DevNull)
}

// unnamedFile holds content in a file that is in no directory, so that not even a killed build leaves it behind.
// Other processes can open path until the file is closed.
func unnamedFile(dir string, content []byte) (f *os.File, path string, err error) {
	self, err := os.Readlink("/proc/self")
	if err != nil {
		return nil, "", err
	}
	f, err = os.CreateTemp(dir, "")
	if err != nil {
		return nil, "", err
	}
	if err := os.Remove(f.Name()); err != nil {
		return nil, "", errors.Join(err, f.Close())
	}
	if _, err := f.Write(content); err != nil {
		return nil, "", errors.Join(err, f.Close())
	}
	return f, fmt.Sprintf("/proc/%s/fd/%d", self, f.Fd()), nil
}

var unauthorized = regexp.MustCompile(`Failed to fetch (\S+)\s+401\s`)

// authHint says where a password goes, if apt's output shows that a server wanted one.
func authHint(out string) string {
	m := unauthorized.FindStringSubmatch(out)
	if m == nil {
		return ""
	}
	machine := "HOST"
	// Without the scheme, apt sends a password only over https.
	if u, err := url.Parse(m[1]); err == nil && strings.HasPrefix(u.Scheme, "http") && u.User == nil {
		machine = u.Scheme + "://" + u.Host
	}
	where := "a file that " + authFileEnv + " names"
	if file := authFile(); file != "" && os.Getenv(authFileEnv) == "" {
		where = file + ", or in " + where
	} else if file != "" {
		where = file + ", which " + authFileEnv + " names"
	}
	entry := "machine " + machine + " login USER password PASSWORD"
	return fmt.Sprintf("\nthe repository wants a password, or has refused one; put the line %q in %s", entry, where)
}
