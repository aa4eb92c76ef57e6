package sandbox

import (
	"strings"
	"sync"
)

const (
	tailBytes = 16 << 10
	tailLines = 25
)

// Tail is a writer that keeps the end of a command's output, for an error message.
type Tail struct {
	mu   sync.Mutex
	kept []byte
}

func (t *Tail) Write(p []byte) (int, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.kept = append(t.kept, p...)
	if extra := len(t.kept) - tailBytes; extra > 0 {
		t.kept = t.kept[extra:]
	}
	return len(p), nil
}

// Quote returns the last lines, indented and each after a newline, or "" if there was no output.
func (t *Tail) Quote() string {
	t.mu.Lock()
	defer t.mu.Unlock()
	text := strings.TrimSpace(string(t.kept))
	if text == "" {
		return ""
	}
	lines := strings.Split(text, "\n")
	return "\n    " + strings.Join(lines[max(0, len(lines)-tailLines):], "\n    ")
}
