package manifests

import (
	"net"
	"net/netip"
	"strings"

	"github.com/nodebake/nodebake/internal/lazyregexp"
	"github.com/nodebake/nodebake/internal/spec/pemcerts"
)

// noProxyName is a name in NO_PROXY. With a leading dot, it matches only subdomains.
var noProxyName = lazyregexp.New(`^(\*?\.)?[\w-]+(\.[\w-]+)*$`)

func (v nodeValidator) host(n *NodeConfig) {
	v.users(n.Users)
	eachUnique(v.validator, "registries", n.Registries, v.registry)
	v.proxy(n.Proxy)
	each("trustedCAs", n.TrustedCAs, v.certificates)
	eachUnique(v.validator, "files", n.Files, v.file)
	each("hooks.beforeKubelet", n.Hooks.BeforeKubelet, v.hook)
	each("hooks.afterKubelet", n.Hooks.AfterKubelet, v.hook)
}

func (v nodeValidator) registry(field string, r Registry) string {
	if v.required(field+".host", r.Host) && r.Host != "_default" && !isRegistryHost(r.Host) {
		v.add(field+".host",
			`want HOST[:PORT] in lower case as in an image's name, such as docker.io, with no scheme or path; or _default`)
	}
	eachUnique(v.validator, field+".mirrors", r.Mirrors, func(field, mirror string) string {
		if u := v.url(field, mirror, "https", "http"); u != nil && (u.User != nil || strings.Contains(mirror, "?")) {
			v.add(field, "want a URL with no user or query; a mirror's password goes in an entry of its own under registries")
		}
		return mirror
	})
	if r.CA != "" {
		v.certificates(field+".ca", r.CA)
	}
	switch {
	case r.Username == "" && r.Password == "":
	case r.Host == "_default":
		v.add(field, "a password is for one registry or mirror; name it in host")
	case r.Username == "" || r.Password == "":
		v.add(field, "want both username and password, or neither")
	case hasControl(r.Username) || strings.Contains(r.Username, ":"):
		v.add(field+".username", `a user name cannot hold ":" or a control character`)
	}
	return r.Host
}

func isRegistryHost(host string) bool {
	name, port, err := net.SplitHostPort(host)
	if err != nil {
		return dnsName.MatchString(host) && len(host) <= 253
	}
	addr, _ := netip.ParseAddr(name)
	isName := dnsName.MatchString(name) && host[0] != '['
	isIPv6 := addr.Is6() && addr.Zone() == ""
	return isPort(port) && (isName || isIPv6) && len(host) <= 255
}

func (v nodeValidator) certificates(field, text string) {
	if _, err := pemcerts.Normalize(text); err != nil {
		v.add(field, "%v", err)
	}
}

func (v nodeValidator) proxy(p Proxy) {
	v.proxyURL("proxy.http", p.HTTP)
	v.proxyURL("proxy.https", p.HTTPS)
	if p.HTTP == "" && p.HTTPS == "" && len(p.NoProxy) > 0 && !v.failed("proxy.http", "proxy.https") {
		v.add("proxy.noProxy", "has no effect without proxy.http or proxy.https")
	}
	each("proxy.noProxy", p.NoProxy, func(field, entry string) {
		if !isNoProxyEntry(entry) {
			v.add(field, "want one name, address or subnet, such as .example.com, 10.0.0.1:443 or 10.0.0.0/8")
		}
	})
}

func (v nodeValidator) proxyURL(field, text string) {
	if text == "" {
		return
	}
	if strings.HasPrefix(text, "https://") {
		v.add(field, "want a URL that starts with http://, also for https requests: "+
			"kubelet would check a proxy's own certificate against the cluster's CA")
		return
	}
	if u := v.url(field, text, "http"); u != nil && (len(u.Path) > 1 || strings.Contains(text, "?")) {
		v.add(field, `want http://[USER:PASSWORD@]HOST[:PORT]; write "/" and "?" in a password as %%2F and %%3F`)
	}
}

func isNoProxyEntry(entry string) bool {
	if name, port, err := net.SplitHostPort(entry); err == nil && isPort(port) {
		entry = name
	}
	addr, _ := netip.ParseAddr(entry)
	subnet, _ := netip.ParsePrefix(entry)
	return entry == "*" || noProxyName.MatchString(entry) || subnet.IsValid() || addr.IsValid() && addr.Zone() == ""
}

func (v nodeValidator) file(field string, f NodeFile) string {
	v.absolutePath(field+".path", f.Path)
	if f.Path == "/" {
		v.add(field+".path", "/ is a directory; give the file's whole path")
	}
	if !v.given(field + ".content") {
		v.add(field+".content", `is required; write "" for an empty file`)
	}
	v.mode(field+".mode", f.Mode)
	return f.Path
}

func (v nodeValidator) hook(field, script string) {
	v.scriptText(field, script)
	firstLine, _, _ := strings.Cut(script, "\n")
	interpreter, hasShebang := strings.CutPrefix(firstLine, "#!")
	switch {
	case strings.TrimSpace(script) == "":
		v.add(field, "the script is empty")
	case hasShebang && !strings.HasPrefix(strings.TrimSpace(interpreter), "/"):
		v.add(field, "want an absolute path after #!")
	}
}
