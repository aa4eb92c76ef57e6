package cloudconfig

import (
	"strings"
)

func (p *parser) users(v value) []User {
	var users []User
	for _, u := range listOf(p, v, p.user) {
		if u.Name != "default" {
			users = append(users, u)
		}
	}
	return users
}

func (p *parser) user(v value) User {
	u := User{LockPasswd: true}
	if !v.IsMapping() {
		u.Name = p.text(v)
		return u
	}
	var groups []string
	p.mapping(v, keys{
		"name":                p.setText(&u.Name),
		"gecos":               p.setText(&u.Gecos),
		"homedir":             p.setText(&u.HomeDir),
		"shell":               p.setText(&u.Shell),
		"primary_group":       p.setText(&u.PrimaryGroup),
		"groups":              p.setList(&groups),
		"passwd":              p.setText(&u.Passwd),
		"hashed_passwd":       p.setText(&u.Passwd),
		"lock_passwd":         p.setBool(&u.LockPasswd),
		"inactive":            p.setBool(&u.Inactive),
		"ssh_authorized_keys": p.setList(&u.SSHAuthorizedKeys),
		"ssh-authorized-keys": p.setList(&u.SSHAuthorizedKeys),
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

func (p *parser) disks(v value) []Disk {
	var disks []Disk
	for _, e := range p.entries(v) {
		d := Disk{Device: e.Name}
		p.mapping(e, keys{
			"table_type": p.setText(&d.TableType),
			"overwrite":  p.setBool(&d.Overwrite),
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
		disks = append(disks, d)
	}
	return disks
}

func (p *parser) fileSystem(v value) FileSystem {
	var f FileSystem
	p.mapping(v, keys{
		"device":     p.setText(&f.Device),
		"label":      p.setText(&f.Label),
		"filesystem": p.setText(&f.Type),
		"partition":  p.setText(&f.Partition),
		"overwrite":  p.setBool(&f.Overwrite),
		"replace_fs": p.setText(&f.ReplaceFS),
		"extra_opts": p.setList(&f.ExtraOpts),
		"cmd":        func(v value) { p.fail(v, "is not supported; use extra_opts, or run the command in bootcmd") },
	})
	if f.Partition = strings.ToLower(f.Partition); v.IsMapping() && (f.Device == "" || f.Type == "") {
		p.fail(v, "want a device and a filesystem")
	}
	return f
}

func (p *parser) mount(v value) []string {
	fields := listOf(p, v, p.text)
	if v.IsList() && (len(fields) == 0 || len(fields) > 6) {
		p.fail(v, "want one to six fields, as in fstab")
	}
	return fields
}
