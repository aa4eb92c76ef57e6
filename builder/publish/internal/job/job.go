// Package job is the machinery that the clouds share: the image, retries, progress and clean-up.
package job

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"maps"
	"sync"
	"time"

	"github.com/nodebake/nodebake/builder/publish"
	"github.com/nodebake/nodebake/internal/progress"
	"github.com/nodebake/nodebake/internal/safeurl"
	"github.com/nodebake/nodebake/internal/usage"
)

// Job is one run of Publish or Launch. It is safe for concurrent use.
type Job struct {
	publish.Common

	mu   sync.Mutex
	undo []*Undo
	plan []string
}

// New fills in the defaults. Tags is a copy, and never nil.
func New(c publish.Common) *Job {
	c.RetryFor, c.RetryWait = cmp.Or(c.RetryFor, 10*time.Minute), cmp.Or(c.RetryWait, time.Second)
	c.Log = safeurl.Logger(cmp.Or(c.Log, slog.New(slog.DiscardHandler)))
	tags := map[string]string{}
	maps.Copy(tags, c.Tags)
	c.Tags = tags
	if c.Progress == nil {
		c.Progress = func(progress.Event) {}
	}
	return &Job{Common: c}
}

// Usagef returns the error for a setting that is wrong, for which the CLI exits 2.
func Usagef(format string, args ...any) error {
	return &usage.Error{Message: safeurl.Sprintf(format, args...)}
}

// Would notes a change that a dry run leaves undone, and reports whether this is one.
func (j *Job) Would(format string, args ...any) bool {
	if j.DryRun {
		j.mu.Lock()
		defer j.mu.Unlock()
		j.plan = append(j.plan, fmt.Sprintf(format, args...))
	}
	return j.DryRun
}

// Plan returns what Would has noted.
func (j *Job) Plan() []string {
	j.mu.Lock()
	defer j.mu.Unlock()
	return j.plan
}

// Task shows work as it runs. work may call advance, from any goroutine, with each further part of total bytes.
func (j *Job) Task(name string, total int64, work func(advance func(bytes int64)) error) error {
	// The last event keeps its count, from which a display takes the rate.
	var last progress.Event
	report := progress.Func(func(e progress.Event) {
		last = e
		j.Progress(last)
	})
	err := work(report.Counter(name, total))
	if last.State = progress.Done; err != nil {
		last.State = progress.Failed
	}
	j.Progress(last)
	return err
}

func sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-ctx.Done():
		return context.Cause(ctx)
	case <-time.After(d):
		return nil
	}
}
