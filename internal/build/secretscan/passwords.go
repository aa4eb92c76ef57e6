package secretscan

import (
	"fmt"
	"slices"
	"strings"
)

// passwords reads a window of one of the account databases, or of its backup. It drops the lines that the window cuts.
func passwords(name string, data []byte, cutBefore, cutAfter bool) string {
	database := strings.TrimSuffix(name, "-")
	if !slices.Contains([]string{"/etc/passwd", "/etc/shadow", "/etc/group", "/etc/gshadow"}, database) {
		return ""
	}
	lines := strings.Split(string(data), "\n")
	if cutAfter {
		lines = lines[:len(lines)-1]
	}
	for i, line := range lines {
		fields := strings.Split(line, ":")
		// A + or - starts a reference to NIS.
		if i == 0 && cutBefore || len(fields) < 3 || strings.IndexAny(line, "#+-") == 0 {
			continue
		}
		switch hash := fields[1]; {
		case hash == "" && database != "/etc/group":
			return fmt.Sprintf("an empty password for %q", fields[0])
		case isHash(strings.TrimLeft(hash, "!*")): // even a locked one can be cracked
			return fmt.Sprintf("a password for %q", fields[0])
		}
	}
	return ""
}

// isHash knows that crypt(5) gives nothing shorter than DES's 13 characters. Shorter words, such as x, match no password.
func isHash(s string) bool { return len(s) >= 13 }
