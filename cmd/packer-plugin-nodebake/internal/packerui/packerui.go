// Package packerui shows progress and log messages in Packer's UI.
package packerui

import (
	"context"
	"fmt"
	"log"
	"log/slog"
	"slices"
	"sync"
	"time"

	"github.com/hashicorp/packer-plugin-sdk/packer"

	"github.com/nodebake/nodebake/builder"
)

// progressInterval is how often a long transfer prints its progress.
const progressInterval = 10 * time.Second

// Progress returns a function that shows a line when a task ends, and now and then while it runs.
func Progress(ui packer.Ui) func(builder.Event) {
	type task struct{ started, shown time.Time }
	var mu sync.Mutex
	tasks := map[string]*task{}
	return func(e builder.Event) {
		mu.Lock()
		defer mu.Unlock()
		now, t := time.Now(), tasks[e.Task]
		if t == nil {
			t = &task{now, now}
			tasks[e.Task] = t
		}
		if e.State != builder.Running {
			delete(tasks, e.Task)
		}
		switch {
		case e.State == builder.Cached:
			ui.Message(e.Task + ": from the cache")
		case e.State == builder.Done:
			ui.Message(fmt.Sprintf("%s: done in %.1fs", e.Task, now.Sub(t.started).Seconds()))
		case e.State == builder.Running && e.Total > 0 && now.Sub(t.shown) >= progressInterval:
			t.shown = now
			ui.Message(fmt.Sprintf("%s: %d%% of %d MiB", e.Task, 100*e.Done/e.Total, e.Total>>20))
		}
	}
}

// Logger shows warnings, and sends the rest to the log that PACKER_LOG turns on.
func Logger(ui packer.Ui) *slog.Logger { return slog.New(uiHandler{ui: ui}) }

type uiHandler struct {
	ui    packer.Ui
	attrs []slog.Attr
}

func (h uiHandler) Enabled(context.Context, slog.Level) bool { return true }

func (h uiHandler) Handle(_ context.Context, r slog.Record) error {
	line := r.Message
	r.AddAttrs(h.attrs...)
	for a := range r.Attrs {
		line += " " + a.String()
	}
	if r.Level >= slog.LevelWarn {
		h.ui.Error("warning: " + line)
	} else {
		log.Print(line)
	}
	return nil
}

func (h uiHandler) WithAttrs(attrs []slog.Attr) slog.Handler {
	return uiHandler{h.ui, slices.Concat(h.attrs, attrs)}
}

func (h uiHandler) WithGroup(string) slog.Handler { return h }
