package agent

import (
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/nodebake/nodebake/internal/agent/fault"
)

// quoteValue returns text as the value of a variable in an EnvironmentFile.
func quoteValue(text string) string {
	return `"` + strings.NewReplacer(`\`, `\\`, `"`, `\"`, "$", `\$`, "`", "\\`").Replace(text) + `"`
}

// quoteArgs returns the value of a variable in an EnvironmentFile that ExecStart
// expands to exactly args. systemd unquotes twice: on reading, and on splitting.
func quoteArgs(args []string) string {
	var words []string
	for _, arg := range args {
		if arg == "" || strings.ContainsAny(arg, " \t\r\n\"'\\") {
			arg = `"` + strings.NewReplacer(`\`, `\\`, `"`, `\"`).Replace(arg) + `"`
		}
		words = append(words, arg)
	}
	return quoteValue(strings.Join(words, " "))
}

// checkEnvFile refuses what no quoting gets past systemd, which would drop the variable or the whole file.
func checkEnvFile(name, text string) error {
	for _, r := range text {
		if r == utf8.RuneError || unicode.Is(unicode.Noncharacter_Code_Point, r) || unicode.IsControl(r) && r != '\t' && r != '\n' {
			return fault.New(fault.BadConfig, "a value for %s holds %U, which systemd cannot pass on", name, r).
				WithHint("look for it in kubelet's flags and settings, and in the machine's metadata")
		}
	}
	return nil
}

func (a *agent) writeEnvFile(name, text string) error {
	if err := checkEnvFile(name, text); err != nil {
		return err
	}
	return a.Host.WriteFile(name, []byte(text), 0o600)
}
