package fetch

import (
	"cmp"
	"fmt"
	"net/url"
	"os"
	"slices"
	"strings"

	"github.com/nodebake/nodebake/internal/safeurl"
)

// Proxies is what the environment says about proxies.
type Proxies struct {
	// Settings have no credentials.
	Settings []string
	// Warnings are about settings that are valid, and seldom meant.
	Warnings []string
}

// CheckProxies reads the variables as net/http does, which takes a malformed one as unset, and compares that with what apt reads.
func CheckProxies() (Proxies, error) {
	var p Proxies
	set := map[string]bool{}
	for _, lower := range []string{"https_proxy", "http_proxy"} {
		upper := strings.ToUpper(lower)
		name, value := upper, os.Getenv(upper)
		switch forApt := os.Getenv(lower); {
		case value == "" && forApt == "":
			continue
		case value == "":
			name, value = lower, forApt
		case forApt == "":
			p.Warnings = append(p.Warnings, fmt.Sprintf("apt does not read %s; set %s too, unless apt's configuration names a proxy", upper, lower))
		case forApt != value:
			p.Warnings = append(p.Warnings, fmt.Sprintf("downloads use %s and apt uses %s, and they differ; give both one value", upper, lower))
		}
		if !strings.Contains(value, "://") {
			value = "http://" + value
		}
		u, err := url.Parse(value)
		if err != nil || u.Hostname() == "" || safeurl.Ambiguous(value) ||
			!slices.Contains([]string{"http", "https", "socks5", "socks5h"}, u.Scheme) {
			return p, fmt.Errorf("%s is not of the form http://[USER:PASSWORD@]HOST:PORT; %s", name, safeurl.EscapeHint)
		}
		set[lower], p.Settings = true, append(p.Settings, name+"="+u.Scheme+"://"+u.Host)
	}
	if other := cmp.Or(os.Getenv("ALL_PROXY"), os.Getenv("all_proxy")); !set["https_proxy"] && (set["http_proxy"] || other != "") {
		p.Warnings = append(p.Warnings, "most downloads are HTTPS, and use no proxy but that of HTTPS_PROXY; set it too")
	}
	return p, nil
}
