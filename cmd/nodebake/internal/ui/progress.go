// Package ui renders what the CLI prints: progress, tables, text and JSON.
package ui

import (
	"fmt"
	"io"
	"os"
	"sync"
	"time"

	"golang.org/x/term"

	"github.com/nodebake/nodebake/builder"
)

// Progress shows running tasks. Lines written to it appear above any bars.
type Progress interface {
	io.Writer
	Event(builder.Event)
	Close()
}

// NewProgress draws bars on a terminal, and prints plain lines anywhere else.
func NewProgress(out io.Writer) Progress {
	if isTerminal(out) && os.Getenv("TERM") != "dumb" {
		return newBars(out)
	}
	return &lines{out: out, tasks: map[string]*lineTask{}}
}

func isTerminal(out io.Writer) bool {
	f, ok := out.(*os.File)
	return ok && term.IsTerminal(int(f.Fd()))
}

// lineInterval is how often a long transfer reports its progress.
const lineInterval = 10 * time.Second

// lines prints a line when a task starts and one when it ends.
type lines struct {
	mu    sync.Mutex
	out   io.Writer
	tasks map[string]*lineTask
}

type lineTask struct{ started, printed time.Time }

func (l *lines) Write(p []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.out.Write(p)
}

func (l *lines) Event(e builder.Event) {
	l.mu.Lock()
	defer l.mu.Unlock()
	now, task := time.Now(), l.tasks[e.Task]
	switch {
	case e.State != builder.Running:
		delete(l.tasks, e.Task)
		if task == nil {
			task = &lineTask{started: now}
		}
		fmt.Fprintln(l.out, endLine(e, now.Sub(task.started)))
	case task == nil:
		l.tasks[e.Task] = &lineTask{started: now, printed: now}
		fmt.Fprintf(l.out, "%s: started\n", e.Task)
	case e.Total > 0 && now.Sub(task.printed) >= lineInterval:
		task.printed = now
		fmt.Fprintf(l.out, "%s: %s\n", e.Task, formatProgress(e.Done, e.Total, now.Sub(task.started)))
	}
}

func (l *lines) Close() {}

func endLine(e builder.Event, took time.Duration) string {
	switch e.State {
	case builder.Cached:
		return e.Task + ": from the cache"
	case builder.Failed:
		return e.Task + ": stopped after " + formatDuration(took)
	}
	if e.Done > 0 {
		return e.Task + ": done in " + formatDuration(took) + ", at " + formatRate(e.Done, took)
	}
	return e.Task + ": done in " + formatDuration(took)
}
