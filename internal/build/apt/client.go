package apt

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/nodebake/nodebake/internal/build/distro"
	"github.com/nodebake/nodebake/internal/fetch"
	"github.com/nodebake/nodebake/internal/safeurl"
)

// Client resolves and downloads packages. It is safe for concurrent use, and
// starts no program until it is asked for something that is not cached.
type Client struct {
	config Config
	fetch  fetch.Options

	mu      sync.Mutex // guards the rest, and apt's state
	dir     string
	sources []Source
	// credentials are apt's auth.conf, which is never written under a name.
	credentials []byte
	updated     bool
}

// New returns a client that keeps its state and downloads in o.Cache.
func New(config Config, o fetch.Options) *Client {
	return &Client{config: config, fetch: o}
}

// prepare writes apt's configuration, once.
func (c *Client) prepare(ctx context.Context) error {
	if c.dir != "" {
		return nil
	}
	if err := findApt(); err != nil {
		return err
	}
	dir, err := c.fetch.Cache.TempDir("apt")
	if err != nil {
		return err
	}
	if err := CheckFolder(dir); err != nil {
		return err
	}
	if c.credentials, err = readCredentials(ctx); err != nil {
		return err
	}
	if c.sources == nil {
		c.sources = c.config.Sources(ctx)
	}
	files := map[string][]byte{"apt.conf": c.configuration(ctx, dir), "status": nil}
	keys := make([]string, len(c.sources))
	for i, s := range c.sources {
		keys[i] = addKey(files, i, s.Key)
	}
	files["etc/sources.list.d/nodebake.sources"] = SourcesList(c.sources, func(i int) string { return keys[i] })
	for _, sub := range []string{"etc/sources.list.d", "etc/apt.conf.d", "etc/preferences.d", "lists/partial", "archives/partial"} {
		if err := os.MkdirAll(filepath.Join(dir, sub), 0o700); err != nil {
			return err
		}
	}
	for name, content := range files {
		if err := os.WriteFile(filepath.Join(dir, name), content, 0o600); err != nil {
			return err
		}
	}
	c.dir = dir
	return nil
}

// addKey adds a source's key file, and returns its path for Signed-By.
// That field cannot hold a space, and the cache's path can, so the path leads
// through the working directory.
func addKey(files map[string][]byte, source int, key []byte) string {
	if key == nil {
		key, _ = distro.Default().Keyring()
	}
	name := fmt.Sprintf("key%d%s", source, KeyExtension(key))
	files[name] = key
	return "/proc/self/cwd/" + name
}

// NetworkSettings returns, as apt.conf, how the host's apt reaches its mirrors: proxies, time-outs and the like.
func (c *Client) NetworkSettings(ctx context.Context) []byte {
	host, _ := exec.CommandContext(ctx, "apt-config", "dump").Output()
	conf := []byte("Acquire::Retries \"3\";\n")
	inherited := regexp.MustCompile(`(?i)^Acquire::(https?::|Check-Valid-Until|Check-Date|ForceIPv|Retries)`)
	for line := range strings.Lines(string(host)) {
		if inherited.MatchString(line) {
			conf = append(conf, line...)
		}
	}
	return conf
}

// configuration keeps the host's network settings, and nothing
// else of its set-up: its hooks and pins are not for this image.
func (c *Client) configuration(ctx context.Context, dir string) []byte {
	conf := c.NetworkSettings(ctx)
	for _, setting := range [][2]string{
		{"Dir::Etc", dir + "/etc"},
		{"Dir::State", dir},
		{"Dir::State::status", dir + "/status"},
		{"Dir::Cache", dir},
		{"Dir::Log", dir},
		{"APT::Architecture", c.config.Arch},
		{"APT::Architectures", c.config.Arch},
		{"APT::Install-Recommends", "false"},
		{"APT::Update::Error-Mode", "any"},
		{"APT::Sandbox::User", "root"}, // its own user could not enter the cache
		{"Acquire::Languages", "none"},
		{"Acquire::ForceHash", "SHA256"},
		{"Debug::NoLocking", "true"},
	} {
		conf = fmt.Appendf(conf, "%s \"%s\";\n", setting[0], setting[1])
	}
	return conf
}

// run runs one of apt's programs and returns its output. An error holds what apt had to say.
func (c *Client) run(ctx context.Context, program string, args ...string) (string, error) {
	auth, authPath, err := unnamedFile(c.dir, c.credentials)
	if err != nil {
		return "", err
	}
	defer auth.Close()
	cmd := exec.CommandContext(ctx, program, append([]string{"-o", "Dir::Etc::netrc=" + authPath}, args...)...)
	cmd.Dir = c.dir
	cmd.Env = append(os.Environ(), "APT_CONFIG="+filepath.Join(c.dir, "apt.conf"), "LC_ALL=C", "TMPDIR="+c.dir)
	// apt's download methods are processes of their own, and must end with it.
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	cmd.Cancel = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) }
	cmd.WaitDelay = time.Second
	out, err := cmd.CombinedOutput()
	switch {
	case ctx.Err() != nil:
		return "", context.Cause(ctx)
	case err == nil:
		return string(out), nil
	case bytes.Contains(out, []byte("No space left on device")):
		return "", fmt.Errorf("%s: %w", filepath.Base(program), syscall.ENOSPC)
	}
	var urls []string
	for _, s := range c.sources {
		urls = append(urls, s.URL)
	}
	err = safeurl.Error(fmt.Errorf("%s: %w%s", filepath.Base(program), err, complaints(string(out))), urls...)
	return string(out), fmt.Errorf("%w%s", err, authHint(string(out)))
}

// complaints picks apt's errors, warnings and unmet dependencies out of its output.
func complaints(out string) string {
	var picked strings.Builder
	inDetail := false
	for line := range strings.Lines(out) {
		line = strings.TrimRight(line, "\n")
		starts := strings.HasPrefix(line, "E: ") || strings.HasPrefix(line, "W: ") || strings.Contains(line, "unmet dependencies")
		if inDetail = starts || inDetail && strings.HasPrefix(line, " "); inDetail {
			picked.WriteString("\n    " + line)
		}
	}
	return picked.String()
}
