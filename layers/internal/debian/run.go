package debian

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"log/slog"
	"regexp"
	"strings"
	"syscall"

	"github.com/nodebake/nodebake/internal/build/sandbox"
)

// Env returns an environment that keeps packages' scripts from prompting and from talking to a running system.
func Env() []string {
	return []string{"DEBIAN_FRONTEND=noninteractive", "DEBCONF_NONINTERACTIVE_SEEN=true", "SYSTEMD_OFFLINE=1", "INITRD=No"}
}

// Run runs a command that may install packages. Its output goes to the debug
// log, and an error quotes the end of it without dpkg's progress messages.
func Run(ctx context.Context, box *sandbox.Sandbox, name string, cmd sandbox.Command, log *slog.Logger) error {
	output := &commandOutput{log: log.With("from", name)}
	err := box.Run(ctx, cmd, output)
	if err == nil || ctx.Err() != nil {
		return err
	}
	tail := output.quote()
	if strings.Contains(tail, "No space left on device") {
		return fmt.Errorf("%s: %w", name, syscall.ENOSPC)
	}
	return fmt.Errorf("%s failed: %w%s", name, err, tail)
}

// maxLine bounds what is buffered of a line that never ends.
const maxLine = 8 << 10

// dpkgProgress matches the lines among which dpkg's one error would be lost.
var dpkgProgress = regexp.MustCompile(`^(Selecting previously|Preparing to unpack|Unpacking |Setting up |Processing triggers|` +
	`\(Reading database|Created symlink|Creating (user|group|config file) |(Adding|Removing) 'diversion|invoke-rc.d: |` +
	`update-alternatives: (using|warning: skip))`)

// commandOutput logs a command's lines, and keeps the last ones that are not progress messages.
type commandOutput struct {
	log     *slog.Logger
	tail    sandbox.Tail
	pending []byte
}

func (o *commandOutput) Write(p []byte) (int, error) {
	o.pending = append(o.pending, p...)
	for {
		line, rest, whole := bytes.Cut(o.pending, []byte("\n"))
		if !whole && len(line) < maxLine {
			return len(p), nil
		}
		o.line(string(line))
		o.pending = rest
	}
}

func (o *commandOutput) line(text string) {
	o.log.Debug(text)
	if !dpkgProgress.MatchString(text) {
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
