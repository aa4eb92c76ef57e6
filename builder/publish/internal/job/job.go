// Package job has what every cloud's operations share: the image, retries, progress, dry runs and cleanup.
package job

import (
	"cmp"
	"fmt"
	"log/slog"
	"sync"
	"time"

	"github.com/nodebake/nodebake/builder/publish"
	"github.com/nodebake/nodebake/internal/progress"
	"github.com/nodebake/nodebake/internal/safeurl"
)

// Job is one run of an operation such as Publish. It is safe for concurrent use.
type Job struct {
	publish.Common

	mu       sync.Mutex
	cleanups []*Cleanup
	plan     []string
}

// New fills in the defaults.
func New(c publish.Common) *Job {
	c.RetryFor = cmp.Or(c.RetryFor, publish.DefaultRetryFor)
	c.RetryWait = cmp.Or(c.RetryWait, time.Second)
	c.Log = safeurl.Logger(cmp.Or(c.Log, slog.New(slog.DiscardHandler)))
	return &Job{Common: c}
}

// Would reports whether this is a dry run, and if so adds a change to its plan.
func (j *Job) Would(format string, args ...any) bool {
	if !j.DryRun {
		return false
	}
	j.mu.Lock()
	defer j.mu.Unlock()
	j.plan = append(j.plan, fmt.Sprintf(format, args...))
	return true
}

// Plan returns the changes that Would has recorded.
func (j *Job) Plan() []string {
	j.mu.Lock()
	defer j.mu.Unlock()
	return j.plan
}

// Task reports the start and the end of work.
func (j *Job) Task(name string, work func() error) error {
	return j.Transfer(name, 0, func(func(int64)) error { return work() })
}

// Transfer is Task for work on total bytes. work calls advance, from any goroutine, with each further part of them.
func (j *Job) Transfer(name string, total int64, work func(advance func(bytes int64)) error) error {
	// The final event keeps the count, from which a display computes the rate.
	var last progress.Event
	report := progress.Func(func(e progress.Event) {
		last = e
		progress.Func(j.Progress).Report(e)
	})
	err := work(report.Counter(name, total))
	last.State = progress.Done
	if err != nil {
		last.State = progress.Failed
	}
	report(last)
	return err
}
