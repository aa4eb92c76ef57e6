package layers

import (
	"bytes"
	"io"
	"log/slog"
	"regexp"

	"github.com/nodebake/nodebake/internal/build/sandbox"
)

// longestLine bounds what is held of a line that never ends.
const longestLine = 8 << 10

// dpkgChatter matches the lines among which dpkg's one error would be lost.
var dpkgChatter = regexp.MustCompile(`^(Selecting previously|Preparing to unpack|Unpacking |Setting up |Processing triggers|\(Reading database|` +
	`Created symlink|Creating (user|group|config file) |(Adding|Removing) 'diversion|invoke-rc.d: |update-alternatives: (using|warning: skip))`)

// commandOutput logs a command's lines, and keeps the last telling ones.
type commandOutput struct {
	log     *slog.Logger
	tail    sandbox.Tail
	pending []byte
}

func (o *commandOutput) Write(p []byte) (int, error) {
	o.pending = append(o.pending, p...)
	for {
		line, rest, whole := bytes.Cut(o.pending, []byte("\n"))
		if !whole && len(line) < longestLine {
			return len(p), nil
		}
		o.line(string(line))
		o.pending = rest
	}
}

func (o *commandOutput) line(text string) {
	o.log.Debug(text)
	if !dpkgChatter.MatchString(text) {
		_, _ = io.WriteString(&o.tail, text+"\n")
	}
}

func (o *commandOutput) quote() string {
	if len(o.pending) > 0 {
		o.line(string(o.pending))
		o.pending = nil
	}
	return o.tail.Quote()
}
