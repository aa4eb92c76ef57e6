package cloudconfig

import (
	"slices"
	"strings"

	"github.com/nodebake/nodebake/internal/agent/account"
	"github.com/nodebake/nodebake/internal/agent/disks"
)

func (p *parser) users(v value) []account.Account {
	var users []account.Account
	for _, u := range listOf(p, v, p.user) {
		if u.Name != "default" {
			users = append(users, u)
		}
	}
	return users
}

func (p *parser) user(v value) account.Account {
	u := account.Account{Source: "config", PasswordLocked: true}
	if !v.IsMapping() {
		u.Name = p.text(v)
		return u
	}
	var groups []string
	p.mapping(v, keys{
		"name":                p.setText(&u.Name),
		"gecos":               p.setText(&u.Comment),
		"homedir":             p.setText(&u.Home),
		"shell":               p.setText(&u.Shell),
		"primary_group":       p.setText(&u.Group),
		"groups":              p.setList(&groups),
		"passwd":              p.setText(&u.PasswordHash),
		"hashed_passwd":       p.setText(&u.PasswordHash),
		"lock_passwd":         p.setBool(&u.PasswordLocked),
		"inactive":            p.setBool(&u.Expired),
		"ssh_authorized_keys": p.setList(&u.Keys),
		"ssh-authorized-keys": p.setList(&u.Keys),
		"sudo": func(v value) {
			if allowed, isBool := v.Bool(); !isBool {
				p.setList(&u.Sudo)(v)
			} else if allowed {
				p.fail(v, `want false, or a rule such as "ALL=(ALL) NOPASSWD:ALL"`)
			}
		},
	})
	if len(groups) > 0 {
		u.Groups = strings.Fields(strings.ReplaceAll(strings.Join(groups, " "), ",", " "))
	}
	if u.Name == "" {
		p.fail(v, "want a name")
	}
	return u
}

// diskSetup and fileSystem only validate overwrite and replace_fs, because the agent overwrites no data.
func (p *parser) diskSetup(v value) []disks.Partitioning {
	var all []disks.Partitioning
	for _, e := range p.entries(v) {
		d := disks.Partitioning{Device: e.Name}
		p.mapping(e, keys{
			"table_type": p.setText(&d.TableType),
			"overwrite":  p.setBool(new(bool)),
			"layout": func(v value) {
				var ok bool
				if d.Layout, ok = v.Bool(); !ok {
					p.fail(v, "want true, for one partition, or false; make any other layout in bootcmd")
				}
			},
		})
		if d.TableType != "" && d.TableType != "gpt" && d.TableType != "mbr" {
			p.fail(e, "want the table_type gpt or mbr")
		}
		all = append(all, d)
	}
	return all
}

func (p *parser) fileSystem(v value) disks.FileSystem {
	var f disks.FileSystem
	p.mapping(v, keys{
		"device":     p.setText(&f.Device),
		"label":      p.setText(&f.Label),
		"filesystem": p.setText(&f.Type),
		"partition":  p.setText(&f.Partition),
		"overwrite":  p.setBool(new(bool)),
		"replace_fs": p.setText(new(string)),
		"extra_opts": p.setList(&f.ExtraOpts),
		"cmd":        func(v value) { p.fail(v, "is not supported; use extra_opts, or run the command in bootcmd") },
	})
	f.Partition = strings.ToLower(f.Partition)
	if v.IsMapping() && (f.Device == "" || f.Type == "") {
		p.fail(v, "want a device and a filesystem")
	}
	return f
}

func (p *parser) mount(v value) disks.Mount {
	fields := listOf(p, v, p.text)
	if v.IsList() && (len(fields) == 0 || len(fields) > 6) {
		p.fail(v, "want one to six fields, as in fstab")
	}
	// A field that is null or left out is "".
	fields = append(fields, "", "", "", "")
	return disks.Mount{Source: fields[0], Target: fields[1], Type: fields[2], Options: fields[3]}
}

// hasPassword reports whether the document gives a password in any of cloud-init's keys for one.
// A search of the text is not enough: there, a value that starts with "$" looks like a shell variable.
func hasPassword(root value) bool {
	users := valuesOf(root, "user")
	for _, list := range valuesOf(root, "users") {
		users = append(users, list.Items()...)
	}
	passwords := valuesOf(root, "password")
	for _, user := range users {
		passwords = append(passwords, valuesOf(user, "passwd", "hashed_passwd", "plain_text_passwd")...)
	}
	for _, chpasswd := range valuesOf(root, "chpasswd") {
		passwords = append(passwords, valuesOf(chpasswd, "list", "users")...)
	}
	return len(passwords) > 0
}

// valuesOf returns the values of the named keys, except nulls. It returns nothing unless v is a mapping.
func valuesOf(v value, names ...string) []value {
	entries, _ := v.Entries()
	return slices.DeleteFunc(entries, func(e value) bool { return e.IsNull() || !slices.Contains(names, e.Name) })
}
