package vm

import (
	"bytes"
	"fmt"
	"io"
	"regexp"
	"strings"
	"sync"
)

// keptLines is how much of the console is remembered; maxLine cuts a line that never ends.
const (
	keptLines = 500
	maxLine   = 4096
)

// controls matches ECMA-48 control sequences and strings, and lone control characters.
var controls = regexp.MustCompile(`\x1b\[[0-?]*[ -/]*[@-~]|\x1b[\]P][^\x07\x1b]*(\x07|\x1b\\)|\x1b.|[\x00-\x08\x0b-\x1f\x7f]`)

// console remembers the last lines of a stream, and reports one after which waiting is pointless.
type console struct {
	copyTo   io.Writer
	diagnose func(line string) error
	fail     func(error)
	// started is closed at the first byte.
	started chan struct{}
	once    sync.Once

	mu      sync.Mutex
	lines   []string
	partial []byte
}

func newConsole(copyTo io.Writer, diagnose func(string) error, fail func(error)) *console {
	return &console{copyTo: copyTo, diagnose: diagnose, fail: fail, started: make(chan struct{})}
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
		if err := c.diagnose(line); err != nil {
			c.fail(err)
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

// guestFailure recognizes a guest that will never finish booting.
func guestFailure(line string) error {
	for _, sign := range []struct{ text, meaning string }{
		{"): Access Denied", "Secure Boot refused the kernel image"},
		{"): Security Violation", "Secure Boot refused the kernel image"},
		{"No bootable option or device was found", "the firmware found nothing to boot on the disk"},
		{"EFI Internal Shell", "the firmware found nothing to boot on the disk"},
		{"Kernel panic - not syncing", "the kernel panicked"},
		{"You are in emergency mode", "systemd entered emergency mode"},
		{"Freezing execution", "systemd gave up"},
	} {
		if strings.Contains(line, sign.text) {
			return fmt.Errorf("%s: %s", sign.meaning, line)
		}
	}
	return nil
}

// qemuFailure recognizes the errors after which QEMU pauses the guest instead of exiting.
func qemuFailure(line string) error {
	for _, text := range []string{"KVM internal error", "KVM: entry failed", "kvm run failed"} {
		if strings.Contains(line, text) {
			return fmt.Errorf("the host's hypervisor failed: %s", line)
		}
	}
	return nil
}
