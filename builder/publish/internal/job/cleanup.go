package job

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/nodebake/nodebake/builder/publish"
)

// removeTimeout bounds the removal of one resource.
const removeTimeout = 10 * time.Minute

// Cleanup removes a resource that a job has created, or may have created.
type Cleanup struct {
	job    *Job
	what   string
	remove func(context.Context) error
	always bool
}

// OnFailure has Finish call remove if the job fails. Call it before the request that creates the
// resource, since the response may be lost, and let remove succeed if there is no resource.
// what names the resource so that a person can find it.
func (j *Job) OnFailure(what string, remove func(context.Context) error) *Cleanup {
	return j.push(&Cleanup{job: j, what: what, remove: remove})
}

// Always is OnFailure for a temporary resource, which is also removed after a success.
func (j *Job) Always(what string, remove func(context.Context) error) *Cleanup {
	return j.push(&Cleanup{job: j, what: what, remove: remove, always: true})
}

func (j *Job) push(c *Cleanup) *Cleanup {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.cleanups = append(j.cleanups, c)
	return c
}

// Rename changes the resource's description, once its ID is known.
func (c *Cleanup) Rename(what string) {
	c.job.mu.Lock()
	defer c.job.mu.Unlock()
	c.what = what
}

// Cancel leaves the resource alone: it was never created, or it belongs to someone else.
func (c *Cleanup) Cancel() {
	c.job.mu.Lock()
	defer c.job.mu.Unlock()
	c.job.cleanups = slices.DeleteFunc(c.job.cleanups, func(other *Cleanup) bool { return other == c })
}

// Finish runs the cleanups in reverse order, even if ctx has ended, and returns the job's error.
func (j *Job) Finish(ctx context.Context, err error) error {
	if err != nil && ctx.Err() != nil && !errors.Is(err, context.Cause(ctx)) {
		err = context.Cause(ctx)
	}
	j.mu.Lock()
	cleanups := j.cleanups
	j.cleanups = nil
	j.mu.Unlock()

	var left []string
	for _, c := range slices.Backward(cleanups) {
		if err == nil && !c.always {
			continue
		}
		if err := c.run(ctx); err != nil {
			left = append(left, fmt.Sprintf("%s (%v)", c.what, err))
		}
	}
	if left != nil {
		return &publish.LeftoverError{Err: err, Left: left}
	}
	return err
}

func (c *Cleanup) run(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), removeTimeout)
	defer cancel()
	return c.job.Task("remove "+c.what, func() error { return c.remove(ctx) })
}
