package apt

import (
	"bytes"
	"context"
	"fmt"
	"net/url"
	"os"
	"os/exec"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/nodebake/nodebake/internal/limit"
)

// Loan lets an apt in a sandbox reach the repositories as the host's does.
// Its paths are in the directory that Lend was given, which must not outlive the sandbox.
type Loan struct {
	// Config is the path of the file for APT_CONFIG.
	Config string
	// Passwords is the path of the file that PasswordsLink must lead to, or empty if the host has none.
	Passwords string
	// Sources have URLs that work in the sandbox.
	Sources []Source
	// Files maps paths to their content, and Mounts to directories of the host.
	Files  map[string][]byte
	Mounts map[string]string

	dir string
	// servers are the http and https URLs among the sources and in their lists of mirrors.
	servers []*url.URL
}

// PasswordsLink is where apt finds the lent passwords, after the image's own.
const PasswordsLink = "/etc/apt/auth.conf.d/zz-nodebake-build.conf"

const hostCertificates = "/etc/ssl/certs/ca-certificates.crt"

var (
	// fileSetting matches the network settings that name a file of the host, and proxyCommand those that name a command.
	fileSetting  = regexp.MustCompile(`(?i)^(\S+::(?:CaInfo|SslCert|SslKey|CrlFile)) "(.+)";`)
	proxyCommand = regexp.MustCompile(`(?i)^\S+::Proxy-?Auto-?Detect `)
	foundProxy   = regexp.MustCompile(`Using proxy '(.+)' for URL`)
)

// Lend gathers the settings and files of the host's apt that a sandbox needs. They are to appear there under dir.
func (c *Client) Lend(ctx context.Context, dir string) (*Loan, error) {
	l := &Loan{
		Config: path.Join(dir, "apt.conf"), Sources: c.config.Sources(ctx),
		Files: map[string][]byte{}, Mounts: map[string]string{}, dir: dir,
	}
	for i, s := range l.Sources {
		l.Sources[i].URL = l.location(s.URL)
	}
	credentials, err := readCredentials(ctx)
	if err != nil {
		return nil, err
	}
	// apt's own user can read neither these files nor, where they are private, the host's.
	conf := []byte("APT::Sandbox::User \"root\";\n")
	if len(bytes.TrimSpace(credentials)) > 0 {
		l.Passwords = l.add(credentials)
	}
	var detectsProxy, namesCAs bool
	for line := range strings.Lines(string(c.NetworkSettings(ctx))) {
		if proxyCommand.MatchString(line) {
			detectsProxy = true
			continue
		}
		if m := fileSetting.FindStringSubmatch(line); m != nil {
			content, _ := limit.ReadFile(m[2]) // one that the user cannot read is of no use on the host either
			line = fmt.Sprintf("%s \"%s\";\n", m[1], l.add(content))
			namesCAs = namesCAs || strings.EqualFold(m[1], "Acquire::https::CaInfo")
		}
		conf = append(conf, line...)
	}
	// Of two lines for one setting the later counts, so the host's own stay in force.
	l.Files[l.Config] = slices.Concat(l.serverSettings(ctx, detectsProxy, !namesCAs), conf)
	return l, nil
}

// serverSettings give each server the proxy that the host's command picks for it, and the host's CAs.
func (l *Loan) serverSettings(ctx context.Context, detectProxy, lendCAs bool) (conf []byte) {
	var certificates string
	if content, err := os.ReadFile(hostCertificates); err == nil && lendCAs {
		certificates = l.add(content)
	}
	for _, u := range l.servers {
		if u.Scheme == "https" && certificates != "" {
			conf = fmt.Appendf(conf, "Acquire::https::%s::CaInfo \"%s\";\n", u.Hostname(), certificates)
		}
		if !detectProxy {
			continue
		}
		server := u.Scheme + "://" + u.Host + "/"
		out, _ := exec.CommandContext(ctx, aptHelper, "-o", "APT::Sandbox::User=root", "auto-detect-proxy", server).Output()
		if m := foundProxy.FindSubmatch(out); m != nil {
			conf = fmt.Appendf(conf, "Acquire::%s::Proxy::%s \"%s\";\n", u.Scheme, u.Hostname(), m[1])
		}
	}
	return conf
}

func (l *Loan) add(content []byte) string {
	name := path.Join(l.dir, fmt.Sprint("file", len(l.Files)))
	l.Files[name] = content
	return name
}

// location returns the URL that a repository has in the sandbox. What the host lacks is left for apt to report.
func (l *Loan) location(raw string) string {
	u, err := url.Parse(raw)
	if err != nil {
		return raw
	}
	switch u.Scheme {
	case "file", "copy":
		if _, err := os.Stat(u.Path); err == nil {
			name := path.Join(l.dir, fmt.Sprint("repository", len(l.Mounts)))
			l.Mounts[name] = u.Path
			return u.Scheme + ":" + name
		}
	case "mirror+file", "mirror+copy":
		if list, err := limit.ReadFile(u.Path); err == nil {
			// The extension tells apt how the list is compressed.
			name := l.add(nil) + path.Ext(u.Path)
			l.Files[name] = l.mirrorList(list)
			return u.Scheme + ":" + name
		}
	case "http", "https", "mirror+http", "mirror+https":
		u.Scheme = strings.TrimPrefix(u.Scheme, "mirror+")
		l.servers = append(l.servers, u)
	}
	return raw
}

// mirrorLine matches the URL that starts a line of a list of mirrors; see apt-transport-mirror(1).
var mirrorLine = regexp.MustCompile(`(?m)^(file|copy|https?):\S+`)

func (l *Loan) mirrorList(list []byte) []byte {
	return mirrorLine.ReplaceAllFunc(list, func(raw []byte) []byte { return []byte(l.location(string(raw))) })
}
