// Package proxy decides which requests go through a proxy. It follows the rules
// that Go gives HTTP_PROXY, HTTPS_PROXY and NO_PROXY, so that the agent takes
// the same route as containerd, kubelet and kubeadm.
package proxy

import (
	"cmp"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"strings"
)

// Settings are a machine's proxies. The zero value has none.
type Settings struct {
	// HTTP and HTTPS are the proxy's URL for requests of that scheme.
	HTTP, HTTPS string
	// Direct are the entries of NO_PROXY.
	Direct []string
}

// For returns the proxy for a request to target, or nil.
func (s Settings) For(target *url.URL) (*url.URL, error) {
	proxy, port := s.HTTP, "80"
	if target.Scheme == "https" {
		proxy, port = s.HTTPS, "443"
	}
	host, port := strings.ToLower(target.Hostname()), cmp.Or(target.Port(), port)
	addr, _ := netip.ParseAddr(host)
	if proxy == "" || host == "localhost" || addr.IsLoopback() ||
		slices.ContainsFunc(s.Direct, func(entry string) bool { return covers(strings.ToLower(entry), host, port) }) {
		return nil, nil
	}
	return url.Parse(proxy)
}

// ForRequest is For as the Proxy of an http.Transport.
func (s Settings) ForRequest(req *http.Request) (*url.URL, error) { return s.For(req.URL) }

func covers(entry, host, port string) bool {
	addr, _ := netip.ParseAddr(host)
	if subnet, err := netip.ParsePrefix(entry); err == nil {
		return subnet.Contains(addr.Unmap())
	}
	if name, only, err := net.SplitHostPort(entry); err == nil {
		if only != port {
			return false
		}
		entry = name
	}
	if one, err := netip.ParseAddr(entry); err == nil {
		return one.Unmap() == addr.Unmap()
	}
	switch {
	case entry == "*":
		return true
	case addr.IsValid():
		return false
	case strings.HasPrefix(entry, ".") || strings.HasPrefix(entry, "*."):
		return strings.HasSuffix(host, strings.TrimPrefix(entry, "*"))
	}
	return strings.HasSuffix("."+host, "."+entry)
}

// Env returns the settings as NAME=VALUE, in both cases: curl reads only http_proxy. They may hold a password.
func (s Settings) Env() []string {
	if s.HTTP == "" && s.HTTPS == "" {
		return nil
	}
	var env []string
	for _, v := range [][2]string{{"HTTP_PROXY", s.HTTP}, {"HTTPS_PROXY", s.HTTPS}, {"NO_PROXY", strings.Join(s.Direct, ",")}} {
		if v[1] != "" {
			env = append(env, v[0]+"="+v[1], strings.ToLower(v[0])+"="+v[1])
		}
	}
	return env
}
