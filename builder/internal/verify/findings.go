package verify

import (
	"fmt"
	"strings"
)

// mostFindings is how many of a check's findings are listed. The rest are counted.
const mostFindings = 20

// findings are the faults of a check that could run to its end. They keep no later check from running.
type findings struct {
	first []string
	count int
}

func (f *findings) add(finding string) {
	if f.count++; f.count <= mostFindings {
		f.first = append(f.first, finding)
	}
}

// unless returns err, which has cut the check short, or else the findings if there are any.
func (f *findings) unless(err error) error {
	if err != nil || f.count == 0 {
		return err
	}
	return f
}

// Error's first line stands alone.
func (f *findings) Error() string {
	if f.count == 1 {
		return f.first[0]
	}
	text := fmt.Sprintf("%s (and %d more)\n  %s", f.first[0], f.count-1, strings.Join(f.first[1:], "\n  "))
	if f.count > len(f.first) {
		text += fmt.Sprintf("\n  and %d that are not listed", f.count-len(f.first))
	}
	return text
}
