package cloudconfig

import (
	"encoding/base64"
	"fmt"
	"slices"
	"strings"

	"github.com/nodebake/nodebake/internal/agent/host"
	"github.com/nodebake/nodebake/internal/agent/source/cloudconfig/schema"
	"github.com/nodebake/nodebake/internal/lazyregexp"
	"github.com/nodebake/nodebake/internal/spec/paths"
)

const stagingDir = paths.RunDir + "/staged"

// independentCommands neither read nor create the files that are written after them.
var independentCommands = []string{"systemctl", "mkdir", "hostname", "modprobe", "chronyc", "mount"}

// literalBlock matches the text of which a YAML literal block keeps each byte.
var literalBlock = lazyregexp.New(`\A[!-~][\t\n -~]*[!-~]\n\z`)

// Print returns a cloud-config that makes the changes, and stops at the first that fails.
//
// cloud-init writes all files before it runs any command. So a file that must come
// after a command, as marker must, is written elsewhere and installed by runcmd.
func Print(changes []host.Change, marker string) []byte {
	var files strings.Builder
	var touched []string
	commands, ranCommand := []string{"set -e"}, false
	for i, c := range changes {
		if argv := c.Command.Argv; len(argv) > 0 {
			commands = append(commands, shellLine(c))
			ranCommand = ranCommand || c.Path == "" && !slices.Contains(independentCommands, argv[0])
		} else {
			name, mode := c.Path, host.Octal(c.Mode)
			belowTouched := slices.ContainsFunc(touched, func(p string) bool { return strings.HasPrefix(name+"/", p+"/") })
			if ranCommand || name == marker || belowTouched {
				staged := fmt.Sprintf("%s/%d", stagingDir, i)
				commands = append(commands, schema.Quote("install", "-DT", "-m", mode, "--", staged, name))
				name, mode = staged, "0600"
			}
			fmt.Fprintf(&files, "  - path: %q\n    permissions: %q\n%s", name, mode, formatContent(c.Data))
		}
		if c.Path != "" {
			touched = append(touched, c.Path)
		}
	}
	out := []byte("#cloud-config\n# This holds the node's secrets.\nwrite_files:\n" + files.String() + "runcmd:\n")
	for _, command := range append(commands, schema.Quote("rm", "-rf", "--", stagingDir)) {
		out = fmt.Appendf(out, "  - %q\n", command)
	}
	return out
}

func shellLine(change host.Change) string {
	line, c := "", change.Command
	if len(change.Unless) > 0 {
		line = schema.Quote(change.Unless...) + " || "
	}
	// Neither a built-in's arguments nor assignments show in the list of processes.
	if len(c.Stdin) > 0 {
		line += "printf %s " + schema.Quote(string(c.Stdin)) + " | "
	}
	for _, variable := range c.Env {
		name, value, _ := strings.Cut(variable, "=")
		line += name + "=" + schema.Quote(value) + " "
	}
	line += schema.Quote(c.Argv...)
	if change.MayFail {
		line += " || true"
	}
	return line
}

// formatContent keeps text readable where it can.
func formatContent(data []byte) string {
	if !literalBlock.Match(data) {
		return fmt.Sprintf("    encoding: b64\n    content: %q\n", base64.StdEncoding.EncodeToString(data))
	}
	var block strings.Builder
	for line := range strings.Lines(string(data)) {
		block.WriteString("      " + line)
	}
	return "    content: |\n" + block.String()
}
