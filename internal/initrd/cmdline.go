package initrd

import (
	"encoding/hex"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode"
)

// defaultWait allows for a cloud's network disk being slow to attach.
const defaultWait = 3 * time.Minute

// options are the kernel parameters that concern the root, with the meanings
// that Documentation/admin-guide/kernel-parameters.txt gives them.
type options struct {
	partUUID string // in lower case
	fsType   string
	flags    string
	readOnly bool
	inits    []string      // the first that runs is used
	wait     time.Duration // 0 is forever
	// A sealed image has both of these.
	rootHash  *[32]byte
	stateUUID string

	noReadAhead bool
}

func parseCommandLine(line string) (options, error) {
	opts := options{fsType: "ext4", inits: []string{"/usr/lib/systemd/systemd", "/sbin/init"}, wait: defaultWait}
	var root string
	for _, word := range splitWords(line) {
		key, value, hasValue := strings.Cut(word, "=")
		switch {
		case word == "ro" || word == "rw":
			opts.readOnly = word == "ro"
		case word == "rootwait":
			opts.wait = 0
		case !hasValue:
		case key == "root":
			root = value
		case key == RootHashParameter:
			hash, err := hex.DecodeString(value)
			if err != nil || len(hash) != len(opts.rootHash) {
				return opts, fmt.Errorf("%s on the kernel's command line is not a SHA-256", word)
			}
			opts.rootHash = (*[32]byte)(hash)
		case key == StateParameter:
			opts.stateUUID = strings.ToLower(value)
		case key == "nodebake.readahead":
			opts.noReadAhead = slices.Contains([]string{"off", "no", "false", "0"}, value)
		case key == "rootfstype":
			opts.fsType = value
		case key == "rootflags":
			opts.flags = value
		case key == "init":
			opts.inits = []string{value}
		case key == "rootwait":
			// Like the kernel, wait forever if this is not a number of seconds.
			opts.wait = 0
			if seconds, err := strconv.ParseUint(value, 10, 31); err == nil {
				opts.wait = time.Duration(seconds) * time.Second
			}
		}
	}
	id, ok := strings.CutPrefix(root, "PARTUUID=")
	if !ok || id == "" {
		return opts, fmt.Errorf("the kernel's command line must name the root as root=PARTUUID=ID, but it is %q",
			strings.TrimSpace(line))
	}
	if (opts.rootHash == nil) != (opts.stateUUID == "") {
		return opts, fmt.Errorf("the kernel's command line must have both %s= and %s=, or neither", RootHashParameter, StateParameter)
	}
	opts.partUUID = strings.ToLower(id)
	return opts, nil
}

// splitWords splits at spaces outside double quotes, up to the "--" that ends the kernel's part.
func splitWords(line string) []string {
	var list []string
	var word strings.Builder
	quoted := false
	for _, c := range line + " " {
		switch {
		case c == '"':
			quoted = !quoted
		case quoted || !unicode.IsSpace(c):
			word.WriteRune(c)
		case word.String() == "--":
			return list
		case word.Len() > 0:
			list = append(list, word.String())
			word.Reset()
		}
	}
	return list
}
