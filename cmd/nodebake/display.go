package main

import (
	"context"
	"fmt"
	"io"
	"log/slog"
	"os"
	"slices"
	"sync"
	"time"

	"golang.org/x/term"

	"github.com/nodebake/nodebake/builder"
	"github.com/nodebake/nodebake/internal/safeurl"
)

// display shows work in progress. Lines written to it appear above any bars.
type display interface {
	io.Writer
	event(builder.Event)
	close()
}

// newDisplay draws bars on a terminal, and prints plain lines anywhere else.
func newDisplay(out io.Writer) display {
	if f, ok := out.(*os.File); ok && term.IsTerminal(int(f.Fd())) && os.Getenv("TERM") != "dumb" {
		return newBars(f)
	}
	return &lines{out: out, tasks: map[string]*lineTask{}}
}

// lineInterval is how often a long transfer says that it is alive.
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

func (l *lines) event(e builder.Event) {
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

func (l *lines) close() {}

func endLine(e builder.Event, took time.Duration) string {
	switch e.State {
	case builder.Cached:
		return e.Task + ": from the cache"
	case builder.Failed:
		return e.Task + ": stopped after " + formatTime(took)
	}
	if e.Done > 0 {
		return e.Task + ": done in " + formatTime(took) + ", at " + formatRate(e.Done, took)
	}
	return e.Task + ": done in " + formatTime(took)
}

// logLines prints log records as plain lines.
type logLines struct {
	out     io.Writer
	verbose bool
	attrs   []slog.Attr
}

func newLogger(out io.Writer, verbose bool) *slog.Logger {
	return safeurl.Logger(slog.New(logLines{out: out, verbose: verbose}), os.Args...)
}

func (h logLines) Enabled(_ context.Context, level slog.Level) bool {
	return h.verbose || level >= slog.LevelWarn
}

func (h logLines) Handle(_ context.Context, r slog.Record) error {
	var line string
	if r.Level >= slog.LevelWarn {
		line = "warning: "
	}
	for _, a := range h.attrs {
		line += a.Value.String() + ": "
	}
	line += r.Message
	r.Attrs(func(a slog.Attr) bool {
		line += " " + a.String()
		return true
	})
	_, err := fmt.Fprintln(h.out, line)
	return err
}

func (h logLines) WithAttrs(attrs []slog.Attr) slog.Handler {
	h.attrs = slices.Concat(h.attrs, attrs)
	return h
}

func (h logLines) WithGroup(string) slog.Handler { return h }
