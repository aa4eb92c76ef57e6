package schema

import (
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/nodebake/nodebake/internal/agent/account"
	"github.com/nodebake/nodebake/internal/lazyregexp"
)

// people are the keys that together say which users there are. Several of them describe the default user.
type people struct {
	// hasList says that users is given, and listsDefault that it has the entry "default".
	hasList, listsDefault bool
	listed                []listedUser
	// user is that key, and distroUser is system_info.default_user.
	user, distroUser []value
	// keys and password are the default user's.
	keys        []string
	password    []value
	rootHasKeys bool
	// keepPasswords is the opposite of chpasswd.expire.
	keepPasswords bool
}

// listedUser is all the entries of users that have one name. An entry may be a mere name.
type listedUser struct {
	name    string
	entries []value
}

// debianGroups are those of the default user in Debian's cloud.cfg.
var debianGroups = strings.Fields("adm audio cdrom dialout dip floppy plugdev sudo video")

var dayCount = lazyregexp.New(`^(-1|\d{1,6})$`)

func (p *parser) peopleKeys(d *Document, e *people) keys {
	return keys{
		"groups":              func(v value) { d.groups = p.groups(v) },
		"users":               func(v value) { p.users(v, e, d) },
		"user":                func(v value) { e.user = slices.DeleteFunc([]value{v}, isOff) },
		"ssh_authorized_keys": p.setKeys(&e.keys),
		"password": func(v value) {
			e.password = slices.DeleteFunc([]value{v}, func(v value) bool { return p.text(v) == "" })
			d.HasPassword = true
		},
		"chpasswd":     func(v value) { p.chpasswd(v, e, d) },
		"disable_root": func(v value) { e.rootHasKeys = !p.isTrue(v) },
		"system_info": func(v value) {
			for _, entry := range p.entries(v) {
				if entry.Name == "default_user" && !entry.IsNull() {
					e.distroUser = []value{entry}
				} else if !isOff(entry) {
					p.refuse(entry, "is not supported; of system_info, the agent reads only default_user")
				}
			}
		},
	}
}

func (p *parser) isTrue(v value) (on bool) {
	p.setBool(&on)(v)
	return on
}

// nameList takes text with commas, a list of such, or the keys of a mapping.
func (p *parser) nameList(v value) []string {
	if on, isBool := v.Bool(); isBool && !on {
		return nil
	}
	var names []string
	if v.IsMapping() {
		for _, e := range p.entries(v) {
			names = append(names, e.Name)
		}
		return names
	}
	for _, item := range itemsOf(v) {
		names = append(names, strings.Fields(strings.ReplaceAll(p.text(item), ",", " "))...)
	}
	return names
}

// setKeys takes SSH keys as text with one on each line, or a list or mapping of such.
func (p *parser) setKeys(to *[]string) func(value) {
	return func(v value) {
		items := itemsOf(v)
		if v.IsMapping() {
			items = p.entries(v)
		}
		*to = nil
		for _, item := range items {
			*to = append(*to, nonBlankLines(p.text(item))...)
		}
	}
}

func nonBlankLines(text string) []string {
	lines := strings.FieldsFunc(text, func(r rune) bool { return r == '\n' || r == '\r' })
	return slices.DeleteFunc(lines, func(line string) bool { return strings.TrimSpace(line) == "" })
}

// groups takes names, a mapping from names to members, or a list of either.
func (p *parser) groups(v value) []account.Group {
	var groups []account.Group
	add := func(at value, g account.Group) {
		if err := g.Validate(); err != nil {
			p.fail(at, err.Error())
		}
		groups = append(groups, g)
	}
	for _, item := range itemsOf(v) {
		if item.IsMapping() {
			for _, e := range p.entries(item) {
				add(e, account.Group{Name: e.Name, Members: slices.Sorted(slices.Values(p.nameList(e)))})
			}
			continue
		}
		for _, name := range p.nameList(item) {
			add(item, account.Group{Name: name})
		}
	}
	return groups
}

// users takes names, a mapping from names to a Boolean or the user's keys, or a list of names and mappings.
func (p *parser) users(v value, e *people, d *Document) {
	e.hasList = true
	index := map[string]int{}
	add := func(name string, entry value) {
		if _, seen := index[name]; !seen {
			index[name] = len(e.listed)
			e.listed = append(e.listed, listedUser{name: name})
		}
		u := &e.listed[index[name]]
		u.entries = append(u.entries, entry)
		e.listsDefault = e.listsDefault || name == "default"
	}
	switch {
	case v.IsMapping():
		for _, entry := range p.entries(v) {
			if entry.IsMapping() || p.isTrue(entry) {
				add(entry.Name, entry)
			}
		}
	case v.IsList():
		for _, item := range itemsOf(v) {
			for _, name := range p.namesOfEntry(item, d) {
				add(name, item)
			}
		}
	default:
		for _, name := range slices.Sorted(slices.Values(p.nameList(v))) {
			add(name, v)
		}
	}
}

func (p *parser) namesOfEntry(v value, d *Document) []string {
	if !v.IsMapping() {
		return p.nameList(v)
	}
	for _, name := range valuesOf(v, "name") {
		return []string{p.text(name)}
	}
	p.fail(v, "want a name")
	p.userKeys([]value{v}, new(account.Account), d) // it may still hold a password
	return nil
}

// resolvePeople makes the accounts, in cloud-init's order: the default user comes last.
func (p *parser) resolvePeople(root value, e *people, d *Document) {
	name := p.defaultUserName(e)
	hasDefault := e.listsDefault || len(e.user) > 0
	if !e.hasList {
		// Debian's cloud.cfg lists it. A node gets it only if there is some use for it.
		hasDefault = hasDefault || len(e.keys)+len(e.password)+len(e.distroUser) > 0 ||
			slices.ContainsFunc(d.passwords, func(p account.Password) bool { return p.User == name })
	}
	var defaultEntries []value
	for _, listed := range e.listed {
		if listed.name == "default" || hasDefault && listed.name == name {
			defaultEntries = append(defaultEntries, listed.entries...)
			continue
		}
		u := account.Account{Name: listed.name, Source: "config", PasswordLocked: true}
		p.userKeys(listed.entries, &u, d)
		d.users = append(d.users, p.checked(listed.entries[0], u))
	}
	switch {
	case hasDefault:
		d.users = append(d.users, p.checked(root, p.defaultUser(name, defaultEntries, e, d)))
	case len(e.keys) > 0:
		// cloud-init would give these keys to no one who can log in.
		d.users = append(d.users, p.checked(root, account.Account{Name: name, Source: "default", Keys: e.keys, Sudo: []string{account.AllCommands}}))
	}
	if e.rootHasKeys {
		d.users = append(d.users, p.checked(root, account.Account{Name: "root", Source: "default", Keys: e.keys, PlatformKeys: true}))
	}
	for _, v := range e.password {
		if hasDefault && len(d.passwords) == 0 {
			d.passwords = append(d.passwords, p.listedPassword(v, name, p.text(v)))
		} else {
			p.ignored = append(p.ignored, v.Field)
		}
	}
	for i := range d.passwords {
		d.passwords[i].Expire = !e.keepPasswords
	}
}

func (p *parser) defaultUserName(e *people) string {
	for _, v := range slices.Concat(e.user, e.distroUser) {
		if !v.IsMapping() {
			return p.text(v)
		}
		for _, name := range valuesOf(v, "name") {
			return p.text(name)
		}
	}
	return account.DefaultUser
}

// defaultUser follows cloud-init, where Debian's settings for this user override its entries in users, and user overrides both.
func (p *parser) defaultUser(name string, entries []value, e *people, d *Document) account.Account {
	u := account.Account{Name: name, Source: "default"}
	p.userKeys(entries, &u, d)
	listedGroups := u.Groups
	u.PasswordLocked, u.PasswordUnlocked = true, false
	if name != "root" {
		u.Comment, u.Shell, u.Groups, u.Sudo = "Debian", "/bin/bash", debianGroups, []string{account.AllCommands}
	}
	p.userKeys(slices.Concat(e.user, e.distroUser), &u, d)
	u.Groups = slices.Compact(slices.Sorted(slices.Values(slices.Concat(u.Groups, listedGroups))))
	// Whether root gets the keys is up to disable_root.
	if name != "root" && !u.System && !u.NoHome {
		u.Keys, u.PlatformKeys = slices.Concat(u.Keys, e.keys), true
	}
	return u
}

func (p *parser) checked(at value, u account.Account) account.Account {
	if u.PasswordHash != "" {
		u.Password = ""
	}
	if err := u.Validate(); err != nil {
		p.fail(at, "the user: "+err.Error())
	}
	if (u.System || u.NoHome) && len(u.Keys) > 0 {
		p.fail(at, "ssh_authorized_keys needs a home, which a user with system or no_create_home does not get")
	}
	return u
}

// userKeys reads a user's entries. Of two that have a key, the first counts.
func (p *parser) userKeys(entries []value, u *account.Account, d *Document) {
	var hashed, passwd string
	var blank []value
	secret := func(to *string) func(value) {
		return func(v value) {
			d.HasPassword = true
			if *to = strings.TrimRight(p.text(v), "\n"); *to == "" {
				blank = append(blank, v)
			}
		}
	}
	known := keys{
		"name":          pass,
		"gecos":         p.setText(&u.Comment),
		"homedir":       p.setText(&u.Home),
		"shell":         p.setText(&u.Shell),
		"uid":           func(v value) { u.UID = p.uid(v, u.Name) },
		"primary_group": p.setText(&u.Group),
		"groups":        func(v value) { u.Groups = p.nameList(v) },
		"create_groups": func(v value) {
			p.setFlag(&u.NoNewGroups)(v)
			u.NoNewGroups = !u.NoNewGroups
		},
		"system":            p.setFlag(&u.System),
		"no_create_home":    p.setFlag(&u.NoHome),
		"no_user_group":     p.setFlag(&u.NoUserGroup),
		"no_log_init":       p.setFlag(&u.NoLogInit),
		"passwd":            secret(&passwd),
		"hashed_passwd":     secret(&hashed),
		"plain_text_passwd": secret(&u.Password),
		"lock_passwd": func(v value) {
			p.setFlag(&u.PasswordLocked)(v)
			u.PasswordUnlocked = !u.PasswordLocked
		},
		"expiredate":          func(v value) { u.Expires = p.date(v) },
		"inactive":            func(v value) { p.inactive(v, u) },
		"sudo":                func(v value) { u.Sudo = p.sudo(v) },
		"ssh_authorized_keys": p.setKeys(&u.Keys),
		"ssh_redirect_user":   pass, // such a user cannot log in, which is so without any key too
		"ssh_import_id":       p.unsupported(noImport),
		"doas":                p.unsupported("is not supported; use sudo"),
		"selinux_user":        p.unsupported("a node has AppArmor, and no SELinux"),
		"snapuser":            p.unsupported("a node has no snapd"),
	}
	for name, use := range maps.Clone(known) {
		known[strings.ReplaceAll(name, "_", "-")] = use
	}
	for _, entry := range slices.Backward(entries) {
		if entry.IsMapping() {
			p.mapping(entry, known)
		}
	}
	switch {
	case hashed != "":
		u.PasswordHash = hashed
	case passwd != "" && u.Password == "":
		u.PasswordHash = passwd
	case len(blank) > 0 && u.Password == "" && u.PasswordUnlocked:
		p.refuse(blank[0], "is empty, so anyone could log in; give a password, or set lock_passwd to true")
	}
}

func (p *parser) uid(v value, user string) int {
	uid, isInt := v.Int()
	if !isInt {
		uid, _ = strconv.ParseInt(p.text(v), 10, 64)
	}
	if (uid <= 0 || uid >= 1<<32-1) && user != "root" {
		p.fail(v, "want a number above 0")
	}
	return int(uid)
}

func (p *parser) date(v value) string {
	text := p.text(v)
	if _, err := time.Parse("2006-1-2", text); err != nil && text != "" {
		p.fail(v, "want a day, such as 2032-09-01")
	}
	return text
}

// inactive is a number of days to cloud-init. Cluster API writes true, for a user who must not log in.
func (p *parser) inactive(v value, u *account.Account) {
	switch inactive, isBool := v.Bool(); {
	case inactive:
		u.Expires = "1970-01-02"
	case !isBool:
		u.InactiveDays = p.matching(v, dayCount, "a number of days, or true")
	}
}

func (p *parser) sudo(v value) []string {
	allowed, isBool := v.Bool()
	if allowed {
		p.fail(v, `want false, or a rule such as "ALL=(ALL) NOPASSWD:ALL"`)
	}
	var rules []string
	if !isBool {
		p.setList(&rules)(v)
	}
	return slices.DeleteFunc(rules, func(rule string) bool { return strings.TrimSpace(rule) == "" })
}
