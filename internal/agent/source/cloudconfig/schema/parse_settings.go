package schema

import (
	"fmt"
	"strconv"
	"strings"

	"github.com/nodebake/nodebake/internal/agent/packages"
	"github.com/nodebake/nodebake/internal/agent/power"
	"github.com/nodebake/nodebake/internal/agent/source/dialect"
	"github.com/nodebake/nodebake/internal/agent/sshd"
	"github.com/nodebake/nodebake/internal/lazyregexp"
	"github.com/nodebake/nodebake/internal/spec/pemcerts"
)

var (
	ntpServer    = lazyregexp.New(`^[\w:][\w.:-]*$`)
	ntpNetwork   = lazyregexp.New(`^(all +)?[\w:][\w.:/-]*$`)
	zoneName     = lazyregexp.New(`^\w[\w+-]*(/\w[\w+-]*)*$`)
	localeName   = lazyregexp.New(`^\w[\w.@-]*$`)
	absolutePath = lazyregexp.New(`^/[^\x00\n]*[^\x00\n/]$`)
	packageName  = lazyregexp.New(`^[a-z0-9][\w.+~:=/*?-]*$`)
	proxyURL     = lazyregexp.New(`^[^\s"]+$`)
	powerMode    = lazyregexp.New(`^(reboot|poweroff|halt)$`)
	powerDelay   = lazyregexp.New(`^(now|\+?\d{1,6})$`)
)

// settingKeys are the top-level keys for the machine's settings.
func (p *parser) settingKeys(d *Document) keys {
	s := &d.Settings
	var newSpelling bool
	return keys{
		"ca_certs": func(v value) {
			newSpelling = true
			p.caCerts(v, d)
		},
		"ca-certs": func(v value) {
			if !newSpelling {
				p.caCerts(v, d)
			}
		},
		"ntp":      func(v value) { p.ntp(v, s) },
		"timezone": func(v value) { s.Timezone = p.matching(v, zoneName, "the name of a time zone, such as Europe/Berlin") },
		"locale": func(v value) {
			if _, isSwitch := switchValue(v); !isSwitch {
				s.Locale.Name = p.matching(v, localeName, "the name of a locale, such as C.UTF-8")
			}
		},
		"locale_configfile": func(v value) { s.Locale.File = p.matching(v, absolutePath, "the absolute path of a file") },
		"ssh_pwauth":        func(v value) { s.SSH.PasswordAuthentication = p.passwordAuthentication(v) },
		"ssh_keys": func(v value) {
			s.SSH.HostKeys = p.hostKeys(v)
			d.HasPassword = d.HasPassword || !isOff(v)
		},
		"packages":       func(v value) { s.Packages = p.packages(v) },
		"power_state":    func(v value) { s.PowerState = p.powerState(v) },
		"apt":            func(v value) { p.apt(v, d) },
		"apt_pipelining": func(v value) { p.aptPipelining(v, d) },
	}
}

func (p *parser) caCerts(v value, d *Document) {
	d.trustedCAs, d.Settings.RebuildCAs, d.Settings.RemoveDefaultCAs = nil, true, false
	remove := p.setFlag(&d.Settings.RemoveDefaultCAs)
	p.mapping(v, keys{
		"remove_defaults": remove,
		"remove-defaults": func(old value) {
			if len(valuesOf(v, "remove_defaults")) == 0 {
				remove(old)
			}
		},
		"trusted": func(v value) {
			for _, item := range itemsOf(v) {
				certs, err := pemcerts.Normalize(p.text(item))
				if err != nil {
					p.fail(item, err.Error())
				}
				d.trustedCAs = append(d.trustedCAs, string(certs))
			}
		},
	})
}

// ntp gives the sources to chrony, whichever client the document names.
func (p *parser) ntp(v value, s *dialect.Settings) {
	for _, enabled := range valuesOf(v, "enabled") {
		if on, ok := switchValue(enabled); ok && !on {
			return
		}
	}
	each := func(to *[]string, pattern *lazyregexp.Regexp, want string) func(value) {
		return func(v value) {
			for _, item := range itemsOf(v) {
				if text := p.matching(item, pattern, want); text != "" {
					*to = append(*to, text)
				}
			}
		}
	}
	const oneHost = "one host name or address"
	p.mapping(v, keys{
		"enabled":    p.setBool(new(bool)),
		"servers":    each(&s.NTP.Servers, ntpServer, oneHost),
		"pools":      each(&s.NTP.Pools, ntpServer, oneHost),
		"peers":      each(&s.NTP.Peers, ntpServer, oneHost),
		"allow":      each(&s.NTPClients, ntpNetwork, "one network, such as 192.0.2.0/24"),
		"ntp_client": pass,
		"config": func(v value) {
			p.mapping(v, keys{
				"confpath": pass, "check_exe": pass, "packages": pass, "service_name": pass,
				"template": p.unsupported("is not supported; write chrony's settings to /etc/chrony/conf.d, and restart it in runcmd"),
			})
		},
	})
}

func (p *parser) passwordAuthentication(v value) string {
	switch on, isSwitch := switchValue(v); {
	case on:
		return "yes"
	case isSwitch:
		return "no"
	case !strings.EqualFold(p.text(v), "unchanged"):
		p.fail(v, "want true or false")
	}
	return ""
}

func (p *parser) hostKeys(v value) []sshd.HostKey {
	all := []sshd.HostKey{{Type: "ed25519"}, {Type: "ecdsa"}, {Type: "rsa"}}
	known := keys{}
	for i := range all {
		k := &all[i]
		known[k.Type+"_private"] = p.setText(&k.Private)
		known[k.Type+"_public"] = p.setText(&k.Public)
		known[k.Type+"_certificate"] = p.setText(&k.Certificate)
	}
	p.mapping(v, known)
	var given []sshd.HostKey
	for _, k := range all {
		switch {
		case strings.Contains(k.Private, "PRIVATE KEY-----\n"):
			given = append(given, k)
		case k.Private+k.Public+k.Certificate != "":
			p.fail(v, "want a private key in "+k.Type+"_private, after | so that YAML keeps its lines")
		}
	}
	return given
}

// packages takes NAME, [NAME, VERSION], and a mapping from a package manager to a list of those.
func (p *parser) packages(v value) []packages.Request {
	var all []packages.Request
	add := func(v value) {
		var fields []string
		for _, field := range itemsOf(v) {
			fields = append(fields, strings.TrimSpace(p.text(field)))
		}
		text := strings.TrimSuffix(strings.Join(fields, "="), "=")
		if len(fields) > 2 || !packageName.MatchString(text) {
			p.fail(v, "want the name of one Debian package, or [NAME, VERSION]")
		}
		all = append(all, packages.Parse(text))
	}
	for _, item := range itemsOf(v) {
		if !item.IsMapping() {
			add(item)
			continue
		}
		p.mapping(item, keys{
			"snap": p.unsupported("a node has no snapd; add the program to the recipe"),
			"apt": func(v value) {
				for _, item := range itemsOf(v) {
					add(item)
				}
			},
		})
	}
	return all
}

func (p *parser) powerState(v value) power.Change {
	var c power.Change
	wanted := true
	p.mapping(v, keys{
		"mode": func(v value) { c.Mode = p.matching(v, powerMode, "reboot, poweroff or halt") },
		"delay": func(v value) {
			c.DelayMinutes, _ = strconv.Atoi(p.matching(v, powerDelay, "now, or a number of minutes"))
		},
		"message": p.setText(&c.Message),
		"timeout": pass, // it is how long to wait for cloud-init itself to end
		"condition": func(v value) {
			var isBool bool
			if wanted, isBool = v.Bool(); !isBool {
				wanted, c.Condition = true, p.command(v)
			}
		},
	})
	if !wanted {
		return power.Change{}
	}
	if v.IsMapping() && len(valuesOf(v, "mode")) == 0 {
		p.fail(v, "want a mode")
	}
	return c
}

// apt writes apt's settings to cloud-init's files, for the commands that install something.
func (p *parser) apt(v value, d *Document) {
	var proxies string
	proxy := func(scheme string) func(value) {
		return func(v value) {
			if url := p.matching(v, proxyURL, "a URL"); url != "" {
				proxies += fmt.Sprintf("Acquire::%s::Proxy \"%s\";\n", scheme, url)
			}
		}
	}
	p.mapping(v, keys{
		"proxy": proxy("http"), "http_proxy": proxy("http"), "https_proxy": proxy("https"), "ftp_proxy": proxy("ftp"),
		"conf":               func(v value) { d.addAptFile("94cloud-init-config", p.text(v)) },
		"sources":            p.unsupported(noAptSources),
		"debconf_selections": p.unsupported("is not supported; call debconf-set-selections in runcmd"),
		"preserve_sources_list": func(v value) {
			if isOff(v) {
				p.refuse(v, "the agent leaves the image's sources as they are; write others with write_files")
			}
		},
		"generate_mirrorlists": p.unsupported(noAptSources),
		// These count only without preserve_sources_list, which Debian sets, or with sources.
		"primary": pass, "security": pass, "sources_list": pass, "disable_suites": pass, "add_apt_repo_match": pass,
	})
	d.addAptFile("90cloud-init-aptproxy", proxies)
}

func (p *parser) aptPipelining(v value, d *Document) {
	depth := strings.ToLower(strings.TrimSpace(p.text(v)))
	if isOff(v) {
		depth = "0"
	}
	switch depth {
	case "os", "none", "unchanged":
	case "0", "1", "2", "3", "4", "5":
		d.addAptFile("90cloud-init-pipelining", `Acquire::http::Pipeline-Depth "`+depth+"\";\n")
	default:
		p.fail(v, "want os, false, or a number up to 5")
	}
}

func (d *Document) addAptFile(name, content string) {
	if content != "" {
		d.aptFiles = append(d.aptFiles, File{File: dialect.File{Path: "/etc/apt/apt.conf.d/" + name, Content: []byte(content), Mode: 0o644}})
	}
}
