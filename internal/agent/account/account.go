// Package account creates users, and gives them SSH keys and sudo.
package account

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"
	"unicode"

	"github.com/moby/sys/user"

	"github.com/nodebake/nodebake/internal/agent/host"
	"github.com/nodebake/nodebake/internal/lazyregexp"
	"github.com/nodebake/nodebake/internal/spec/sudoers"
)

// AllCommands is the sudo rule that allows everything, without a password.
const AllCommands = sudoers.AllCommands

// Account is what to give a user. Whatever else the user has stays.
type Account struct {
	Name string
	// Source is one word for where the account was requested. Each source has its own file of sudo rules.
	Source string
	// Keys are lines for authorized_keys, and Sudo rules for sudoers without the user's name.
	Keys, Sudo []string
	// PlatformKeys adds the platform's keys that name no user.
	PlatformKeys bool

	Comment, Home, Shell string
	// UID is 0 for any free one.
	UID int
	// Group is the primary group. It and Groups, each a name or an ID, are created if they are missing, unless NoNewGroups is set.
	Group       string
	Groups      []string
	NoNewGroups bool
	// System, NoHome, NoUserGroup and NoLogInit are useradd's flags. A system account gets no home either.
	System, NoHome, NoUserGroup, NoLogInit bool

	// Password and PasswordHash are secrets. At most one is set.
	Password, PasswordHash string
	// With neither PasswordLocked nor PasswordUnlocked, a password that the user has already stays as it is.
	PasswordLocked, PasswordUnlocked bool
	// Expires is the day, as YYYY-MM-DD, from which every login is refused.
	Expires string
	// InactiveDays is for how many days an expired password can still be changed.
	InactiveDays string
}

// ensure creates or updates the account. It can be repeated.
func (u Account) ensure(ctx context.Context, h *host.Host) error {
	if err := u.Validate(); err != nil {
		return err
	}
	if err := u.create(ctx, h); err != nil {
		return err
	}
	if err := u.setPassword(ctx, h); err != nil {
		return err
	}
	if err := u.authorize(ctx, h); err != nil {
		return err
	}
	return u.allowSudo(ctx, h)
}

var validName = lazyregexp.New(`^[A-Za-z_][\w.-]{0,31}$`)

func validateNames(names ...string) error {
	for _, n := range names {
		if !validName.MatchString(n) {
			return fmt.Errorf(`%.40q is not a valid user or group name: `+
				`want up to 32 letters, digits, "_", "." and "-", starting with a letter or "_"`, n)
		}
	}
	return nil
}

// Validate keeps a value from becoming an option, another field or another line.
func (u Account) Validate() error {
	if err := validateNames(append(u.namedGroups(), u.Name)...); err != nil {
		return err
	}
	if strings.ContainsAny(u.Password, "\r\n\x00") {
		return errors.New("its password must be one line")
	}
	for _, field := range []string{u.Comment, u.Home, u.Shell, u.PasswordHash} {
		if strings.Contains(field, ":") || strings.ContainsFunc(field, unicode.IsControl) {
			return errors.New(`its comment, home, shell and password cannot hold ":" or a control character`)
		}
	}
	for _, line := range slices.Concat(u.Keys, u.Sudo) {
		line = strings.TrimSpace(line)
		if strings.ContainsAny(line, "\r\n\x00") || strings.HasSuffix(line, `\`) {
			return errors.New("each of its SSH keys and sudo rules must be one line")
		}
	}
	return nil
}

func (u Account) hasHome() bool { return !u.System && !u.NoHome }

func (u Account) home() string { return cmp.Or(u.Home, "/home/"+u.Name) }

func (u Account) authorize(ctx context.Context, h *host.Host) error {
	owner, exists := lookupUser(h, u.Name)
	switch {
	case !exists && !h.DryRun():
		return errors.New("it is not in /etc/passwd after useradd")
	case !exists:
		owner.Home = u.home()
	case u.hasHome() && !h.Exists(owner.Home): // useradd was killed, or a disk has been mounted over it
		if err := makeHome(ctx, h, owner); err != nil {
			return err
		}
	}
	// Commands may count on the file where the platform could have given keys.
	if len(u.Keys) == 0 && !u.PlatformKeys {
		return nil
	}
	home, err := h.Resolve(owner.Home)
	if err != nil {
		return err
	}
	file := path.Join(home, ".ssh/authorized_keys")
	// The user owns the home directory, and could gain whatever a link there leads to.
	if real, err := h.Resolve(file); err != nil || real != file {
		return fmt.Errorf("%s, or its directory, is a link", file)
	}
	var lines []string
	if old := h.Text(file); old != "" {
		lines = strings.Split(old, "\n")
	}
	for _, key := range u.Keys {
		key = strings.TrimSpace(key)
		if !slices.Contains(lines, key) {
			lines = append(lines, key)
		}
	}
	if err := h.WriteFile(file, []byte(strings.Join(append(lines, ""), "\n")), 0o600); err != nil {
		return err
	}
	if h.DryRun() {
		return h.Run(ctx, "chown", "--no-dereference", u.Name+":", home, path.Dir(file), file)
	}
	return errors.Join(h.SetOwner(file, owner.Uid, owner.Gid, 0o600), makePrivateDir(h, path.Dir(file), owner))
}

func makeHome(ctx context.Context, h *host.Host, owner user.User) error {
	if len(h.Names("/etc/skel")) > 0 {
		if err := h.Run(ctx, "mkhomedir_helper", owner.Name); err != nil {
			return err
		}
	}
	return makePrivateDir(h, owner.Home, owner)
}

func makePrivateDir(h *host.Host, dir string, owner user.User) error {
	if err := h.MkdirAll(dir); err != nil {
		return err
	}
	return h.SetOwner(dir, owner.Uid, owner.Gid, 0o700)
}

func (u Account) allowSudo(ctx context.Context, h *host.Host) error {
	file := sudoers.File(u.Source, u.Name)
	if len(u.Sudo) == 0 || u.Name == "root" {
		return h.RemoveAll(file)
	}
	rules := sudoers.Text(u.Name, u.Sudo...)
	if !slices.Equal(u.Sudo, []string{AllCommands}) {
		if err := runWithInput(ctx, h, rules, "visudo", "--check", "--file=-"); err != nil {
			return err
		}
	}
	return h.WriteFile(file, []byte(rules), 0o440)
}

// runWithInput keeps input, which may be secret, out of the arguments.
func runWithInput(ctx context.Context, h *host.Host, input string, argv ...string) error {
	var out strings.Builder
	if err := h.Exec(ctx, host.Command{Argv: argv, Stdin: []byte(input), Stdout: &out, Stderr: &out}); err != nil {
		return fmt.Errorf("%s: %w: %s", argv[0], err, strings.Join(strings.Fields(out.String()), " "))
	}
	return nil
}
