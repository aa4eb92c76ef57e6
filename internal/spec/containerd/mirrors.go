package containerd

import (
	"bytes"
	"net"
	"net/url"
	"path"
	"slices"
	"strings"

	"github.com/pelletier/go-toml/v2"
)

// containerd refuses registry.mirrors and registry.configs.*.tls beside config_path, and
// 2.x ignores the latter. So they are taken out of the settings, and added to HostsDir.
var (
	mirrorsKey = cri("registry", "mirrors")
	configsKey = cri("registry", "configs")
)

const (
	mirrorsSource = "containerd's registry settings"
	// anyRegistry is the directory for registries that have none of their own.
	anyRegistry = "_default"
)

// useHostsDir makes the settings t go by HostsDir, after any directory that they name themselves.
func (c *Config) useHostsDir(t table, files FS) {
	remove(t, mirrorsKey)
	for _, host := range names(get[table](t, configsKey)) {
		remove(t, configsKey.child(host, "tls"))
	}
	dirs := get[string](t, hostsPathKey)
	if dirs == "" {
		set(t, hostsPathKey, HostsDir)
		return
	}
	listed := slices.ContainsFunc(strings.Split(dirs, ":"), func(dir string) bool { return path.Clean(dir) == HostsDir })
	if !listed && len(files.Names(HostsDir))+len(c.mirroredRegistries()) > 0 {
		set(t, hostsPathKey, dirs+":"+HostsDir)
		// containerd 2's transfer service would take the list for one directory.
		set(t, plugin(imagesPlugin, "use_local_image_pull"), true)
	}
}

// HostsFiles returns, by path, the new content of each hosts.toml that must change for the settings' mirrors
// and TLS settings to hold, and for earlier ones to go. An empty file is to be removed.
func (c *Config) HostsFiles(files FS) (map[string][]byte, error) {
	changed := map[string][]byte{}
	wanted := c.mirroredRegistries()
	for _, registry := range union(wanted, files.Names(HostsDir)) {
		h := Hosts{Source: mirrorsSource, Registry: registry}
		old, err := ReadHosts(files, h.Path())
		switch {
		case slices.Contains(wanted, registry):
			h.Server, h.Mirrors = c.withTLS(Endpoint{}, apiHost(registry)), c.mirrors(registry)
		case !bytes.Contains(old, []byte(h.mark())):
			continue
		}
		if err != nil {
			return nil, err
		}
		text, err := h.AddTo(old, files)
		if err != nil {
			return nil, err
		}
		if !bytes.Equal(text, old) {
			changed[h.Path()] = text
		}
	}
	return changed, nil
}

// mirroredRegistries returns the directories in HostsDir that the settings have something for.
func (c *Config) mirroredRegistries() (registries []string) {
	keys := slices.Concat(match(c.settings, nil, mirrorsKey.child("*")), match(c.settings, nil, configsKey.child("*", "tls")))
	for _, k := range keys {
		switch host := k[len(mirrorsKey)]; {
		case host == "*":
			registries = union(registries, []string{anyRegistry})
		case host == apiHost("docker.io"):
			registries = union(registries, []string{"docker.io"})
		case strings.Trim(host, ".") != "" && !strings.Contains(host, "/"): // no image's name has any other host
			registries = union(registries, []string{host})
		}
	}
	return registries
}

func (c *Config) mirrors(registry string) (endpoints []Endpoint) {
	mirror := get[table](c.settings, mirrorsKey.child(registry))
	if mirror == nil {
		mirror = get[table](c.settings, mirrorsKey.child("*"))
	}
	addresses, _ := stringList(mirror["endpoint"])
	for _, address := range addresses {
		if !strings.Contains(address, "://") {
			address = defaultScheme(address) + "://" + address
		}
		e := Mirror(address)
		if u, err := url.Parse(address); err == nil {
			// An endpoint's path is the API's whole root, with no /v2 added.
			e.OverridePath = strings.Trim(u.Path, "/") != ""
			e = c.withTLS(e, u.Host)
		}
		endpoints = append(endpoints, e)
	}
	return endpoints
}

func defaultScheme(address string) string {
	host, _, _ := strings.Cut(address, "/")
	if name, _, err := net.SplitHostPort(host); err == nil {
		host = name
	}
	if host == "localhost" || net.ParseIP(host).IsLoopback() {
		return "http"
	}
	return "https"
}

func (c *Config) withTLS(e Endpoint, host string) Endpoint {
	tls := get[table](c.settings, configsKey.child(host, "tls"))
	e.SkipVerify = get[bool](tls, key{"insecure_skip_verify"})
	if ca := get[string](tls, key{"ca_file"}); ca != "" {
		e.CA = []string{ca}
	}
	if cert := get[string](tls, key{"cert_file"}); cert != "" {
		e.Client = [][]string{{cert, get[string](tls, key{"key_file"})}}
	}
	return e
}

// Login is a registry's user name and password.
type Login struct{ Registry, Username, Password string }

// MarshalLogins returns the content of LoginsPath. These settings tie a login to one host and serve token servers
// too. A header in hosts.toml would do neither, and kubelet's config.json is passed to every mirror.
func MarshalLogins(logins []Login) ([]byte, error) {
	t := table{"version": 2}
	for _, l := range logins {
		// containerd looks a login up by the host that asks for one.
		set(t, configsKey.child(apiHost(l.Registry), "auth"), table{"username": l.Username, "password": l.Password})
	}
	return toml.Marshal(t)
}
