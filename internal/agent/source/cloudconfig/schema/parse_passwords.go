package schema

import (
	"slices"
	"strings"

	"github.com/nodebake/nodebake/internal/agent/account"
	"github.com/nodebake/nodebake/internal/lazyregexp"
)

// passwordHash tells a hash from a password where no type is given. cloud-init would take yescrypt's, Debian's default, as a password.
var passwordHash = lazyregexp.New(`^\$(1|2a|2b|2y|5|6|y)(\$[^:]+){2}$`)

const noRandomPassword = "the agent makes no random password, because it prints no secret; give a hash"

func (p *parser) chpasswd(v value, e *people, d *Document) {
	var users, list []account.Password
	p.mapping(v, keys{
		"expire": func(v value) { e.keepPasswords = !p.isTrue(v) },
		"users":  func(v value) { users = listOf(p, v, p.typedPassword) },
		"list": func(v value) {
			for _, item := range itemsOf(v) {
				for _, line := range nonBlankLines(p.text(item)) {
					user, password, found := strings.Cut(line, ":")
					if !found {
						p.fail(item, "want USER:PASSWORD on each line")
						continue
					}
					list = append(list, p.listedPassword(item, user, password))
				}
			}
		},
	})
	d.passwords = slices.Concat(users, list)
	d.HasPassword = d.HasPassword || len(valuesOf(v, "users", "list")) > 0
}

// typedPassword reads an entry of chpasswd.users.
func (p *parser) typedPassword(v value) account.Password {
	var password account.Password
	kind := "hash"
	p.mapping(v, keys{"name": p.setText(&password.User), "password": p.setText(&password.Text), "type": p.setText(&kind)})
	password.Hashed = kind == "hash"
	switch err := password.Validate(); {
	case kind == "RANDOM":
		p.refuse(v, noRandomPassword)
	case kind != "hash" && kind != "text":
		p.fail(v, "want the type hash or text")
	case err != nil:
		p.fail(v, err.Error())
	case password.Hashed && !strings.ContainsAny(password.Text[:1], "$!*"):
		p.fail(v, `want a hash that starts with "$", or the type text`)
	}
	return password
}

func (p *parser) listedPassword(at value, user, text string) account.Password {
	password := account.Password{User: user, Text: text, Hashed: passwordHash.MatchString(text)}
	if text == "R" || text == "RANDOM" {
		p.refuse(at, noRandomPassword)
	}
	if err := password.Validate(); err != nil {
		p.fail(at, err.Error())
	}
	return password
}
