// Package kubelet works out kubelet's command line from the variables of its unit.
package kubelet

import (
	"slices"
	"strings"
)

// Flags is a command line, an argument in each element.
type Flags []string

// Split splits a variable's value as systemd does for $NAME in ExecStart.
func Split(value string) Flags {
	var (
		flags           Flags
		word            []byte
		quote           byte
		inWord, escaped bool
	)
	for _, c := range []byte(value) {
		switch {
		case escaped:
			word, escaped = append(word, c), false
		case c == '\\':
			inWord, escaped = true, true
		case quote != 0 && c == quote:
			quote = 0
		case quote == 0 && (c == '"' || c == '\''):
			inWord, quote = true, c
		case quote != 0 || !strings.ContainsRune(" \t\r\n", rune(c)):
			word, inWord = append(word, c), true
		case inWord:
			flags, word, inWord = append(flags, string(word)), nil, false
		}
	}
	if inWord {
		flags = append(flags, string(word))
	}
	return flags
}

// Values returns each value of a flag that takes one, such as "--node-ip", in order.
func (f Flags) Values(name string) []string {
	var values []string
	for i, arg := range f {
		given, value, joined := strings.Cut(arg, "=")
		// kubelet reads --node_ip as --node-ip.
		if strings.ReplaceAll(given, "_", "-") != name {
			continue
		}
		if !joined && i+1 < len(f) {
			value = f[i+1]
		}
		values = append(values, value)
	}
	return values
}

// Value returns the value that wins, which is the last, or "".
func (f Flags) Value(name string) string {
	values := f.Values(name)
	if len(values) == 0 {
		return ""
	}
	return values[len(values)-1]
}

// defaultFlags are those that the image gives a kubelet that kubeadm has configured.
var defaultFlags = []string{
	"--config-dir", "--experimental-mounter-path", "--image-credential-provider-bin-dir", "--image-credential-provider-config", "--node-ip",
}

// YieldTo returns f without the image's defaults that user overrides.
func (f Flags) YieldTo(user Flags) Flags {
	return slices.DeleteFunc(slices.Clone(f), func(flag string) bool {
		name, _, joined := strings.Cut(flag, "=")
		if !joined || !slices.Contains(defaultFlags, name) {
			return false
		}
		// A cloud provider knows all the node's addresses, and would keep only this one.
		if name == "--node-ip" && user.Value("--cloud-provider") != "" {
			return true
		}
		return len(user.Values(name)) > 0
	})
}
