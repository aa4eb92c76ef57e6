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

	"github.com/nodebake/nodebake/internal/limit"
	"github.com/nodebake/nodebake/internal/yamldoc"
)

// authFileEnv names the user's file of passwords, in the format of apt_auth.conf(5).
const authFileEnv = "NODEBAKE_APT_AUTH_FILE"

// authFile returns the path of the user's file, which is "" for a user without a home.
func authFile() string {
	dir, err := os.UserConfigDir()
	if err != nil {
		return os.Getenv(authFileEnv)
	}
	return cmp.Or(os.Getenv(authFileEnv), filepath.Join(dir, "nodebake", "apt-auth.conf"))
}

// readCredentials returns the user's file of passwords, and then those of the host's apt that the user may read. apt takes the first entry that fits.
func readCredentials(ctx context.Context) ([]byte, error) {
	own, err := limit.ReadFile(authFile())
	if err != nil && (os.Getenv(authFileEnv) != "" || !errors.Is(err, fs.ErrNotExist) && !errors.Is(err, fs.ErrPermission)) {
		return nil, fmt.Errorf("read the passwords for apt's repositories: %w", err)
	}
	text, problem := yamldoc.ToUTF8(own)
	if problem != nil {
		return nil, fmt.Errorf("%s is not a text file", authFile())
	}
	all := []byte(text + "\n")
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
	if f, err = os.CreateTemp(dir, ""); err != nil {
		return nil, "", err
	}
	if err = os.Remove(f.Name()); err == nil {
		_, err = f.Write(content)
	}
	if err != nil {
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
	return fmt.Sprintf("\nthe repository wants a password, or has refused one; put the line \"machine %s login USER password PASSWORD\" in %s", machine, where)
}
