package agent

import (
	"os"
	"regexp"
	"strings"
	"testing"
)

func TestTheManualHasEveryStepAndCode(t *testing.T) {
	manual, err := os.ReadFile("../../docs/reference/agent.md")
	must(t, err)
	_, rest, _ := strings.Cut(string(manual), "## Boot sequence")
	for _, s := range steps {
		at := regexp.MustCompile("(?m)^\\| (`[a-z-]+`, )*`" + s.name + "`").FindStringIndex(rest)
		if at == nil {
			t.Errorf("the step %s is missing, or out of order", s.name)
			continue
		}
		rest = rest[at[0]:]
	}
	source, err := os.ReadFile("fault/fault.go")
	must(t, err)
	for _, code := range regexp.MustCompile(`Code = (\d+)`).FindAllStringSubmatch(string(source), -1) {
		wantIn(t, rest, "\n| "+code[1]+" | ")
	}
}
