package manifests

import (
	"encoding/base64"
	"encoding/binary"
	"math"
	"strings"

	"github.com/nodebake/nodebake/internal/lazyregexp"
	"github.com/nodebake/nodebake/internal/spec/passwd"
)

var (
	loginName = lazyregexp.New(`^[a-z_][a-z0-9_.-]{0,31}$`)
	shellPath = lazyregexp.New(`^(/[\w.+-]+)+$`)
)

const wantLoginName = `want up to 32 lower-case letters, digits, "_", "." and "-", starting with a letter or "_"`

// users validates a recipe's users, or a node config's.
func (v *validator) users(users []User) {
	eachUnique(v, "users", users, v.user)
	holders := map[int]string{}
	each("users", users, func(field string, u User) {
		if earlier, taken := holders[u.UID]; taken && u.UID != 0 {
			v.add(field+".uid", "duplicate of %s.uid", earlier)
		}
		holders[u.UID] = field
	})
}

func (v *validator) user(field string, u User) string {
	if v.required(field+".name", u.Name) && !loginName.MatchString(u.Name) {
		v.add(field+".name", wantLoginName)
	}
	each(field+".sshKeys", u.SSHKeys, func(field, key string) {
		if strings.Contains(key, "PRIVATE KEY") {
			v.add(field, "this is a private key; give the line in its .pub file")
		} else if keyInLine(strings.TrimSpace(key)) == nil {
			v.add(field, `want one whole line of authorized_keys, such as "ssh-ed25519 AAAA... comment"`)
		}
	})
	eachUnique(v, field+".groups", u.Groups, func(field, group string) string {
		if !loginName.MatchString(group) {
			v.add(field, wantLoginName)
		}
		return group
	})
	if u.Shell != "" && !shellPath.MatchString(u.Shell) {
		v.add(field+".shell", "want the absolute path of a program, such as /bin/sh, with no arguments")
	}
	switch {
	case u.Name == "root" && (u.UID != 0 || u.Shell != "" || len(u.Groups) > 0):
		v.add(field, "root takes only sshKeys; remove its uid, shell and groups")
	case u.Name == "root", u.UID == 0 && !v.given(field+".uid"):
	case !passwd.IsRegular(u.UID) || u.UID > math.MaxInt32:
		v.add(field+".uid", "want a number from %d to %d, other than 65534 and 65535", passwd.FirstRegularID, math.MaxInt32)
	}
	return u.Name
}

// keyInLine returns the key in a line of authorized_keys, or nil. It looks for a key's type followed by the key.
// A key is a sequence of length-prefixed strings, and the first repeats the type (RFC 4253, 6.6).
func keyInLine(line string) []byte {
	if hasControl(strings.ReplaceAll(line, "\t", " ")) || strings.HasPrefix(line, "#") {
		return nil
	}
	words := strings.Fields(line)
	for i := 1; i < len(words); i++ {
		key, err := base64.StdEncoding.DecodeString(words[i])
		rest := key
		var parts []string
		for len(rest) >= 4 && uint64(binary.BigEndian.Uint32(rest)) <= uint64(len(rest)-4) {
			end := 4 + binary.BigEndian.Uint32(rest)
			parts, rest = append(parts, string(rest[4:end])), rest[end:]
		}
		if err == nil && len(rest) == 0 && len(parts) > 1 && parts[0] == words[i-1] {
			return key
		}
	}
	return nil
}
