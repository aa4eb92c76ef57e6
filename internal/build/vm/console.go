package vm

import (
	"bytes"
	"fmt"
	"io"
	"regexp"
	"strings"
	"sync"
)

// keptLines is how much of the console is kept; maxLine cuts a line that never ends.
const (
	keptLines = 500
	maxLine   = 4096
)

// controls matches ECMA-48 control sequences and strings, and lone control characters.
var controls = regexp.MustCompile(`\x1b\[[0-?]*[ -/]*[@-~]|\x1b[\]P][^\x07\x1b]*(\x07|\x1b\\)|\x1b.|[\x00-\x08\x0b-\x1f\x7f]`)

// console keeps the last lines of a stream, and reports one after which waiting is pointless.
type console struct {
	copyTo io.Writer
	fatal  []fatalLine
	fail   func(error)
	// started is closed at the first byte.
	started chan struct{}
	once    sync.Once

	mu      sync.Mutex
	lines   []string
	partial []byte
}

func newConsole(copyTo io.Writer, fatal []fatalLine, fail func(error)) *console {
	return &console{copyTo: copyTo, fatal: fatal, fail: fail, started: make(chan struct{})}
}

func (c *console) Write(p []byte) (int, error) {
	c.once.Do(func() { close(c.started) })
	if c.copyTo != nil {
		// A log that cannot be written is no reason to stop the guest.
		_, _ = c.copyTo.Write(p)
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	for piece := range bytes.Lines(p) {
		c.partial = append(c.partial, piece...)
		if !bytes.HasSuffix(piece, []byte("\n")) && len(c.partial) < maxLine {
			continue
		}
		line := clean(c.partial)
		c.partial = c.partial[:0]
		if line == "" {
			continue
		}
		c.lines = append(c.lines[max(0, len(c.lines)-keptLines+1):], line)
		for _, f := range c.fatal {
			if strings.Contains(line, f.text) {
				c.fail(fmt.Errorf("%s: %s", f.meaning, line))
			}
		}
	}
	return len(p), nil
}

func (c *console) tail(n int) string {
	c.mu.Lock()
	defer c.mu.Unlock()
	lines := c.lines
	if last := clean(c.partial); last != "" {
		lines = append(lines[:len(lines):len(lines)], last)
	}
	return strings.Join(lines[max(0, len(lines)-n):], "\n")
}

func clean(line []byte) string {
	return strings.TrimSpace(strings.ToValidUTF8(string(controls.ReplaceAll(line, nil)), "?"))
}

// fatalLine is text that shows that a guest will never finish booting.
type fatalLine struct{ text, meaning string }

var (
	guestFailures = []fatalLine{
		{"): Access Denied", "Secure Boot refused the UKI"},
		{"): Security Violation", "Secure Boot refused the UKI"},
		{"No bootable option or device was found", "the firmware found nothing to boot on the disk"},
		{"EFI Internal Shell", "the firmware found nothing to boot on the disk"},
		{"Kernel panic - not syncing", "the kernel panicked"},
		{"You are in emergency mode", "systemd entered emergency mode"},
		{"Freezing execution", "systemd gave up"},
	}
	// After these, QEMU pauses the guest instead of exiting.
	qemuFailures = []fatalLine{
		{"KVM internal error", "the host's hypervisor failed"},
		{"KVM: entry failed", "the host's hypervisor failed"},
		{"kvm run failed", "the host's hypervisor failed"},
	}
)
