package verify

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"
)

// errNotApplicable leaves a check out of the report.
var errNotApplicable = errors.New("this check is for another kind of image")

// runner runs the checks of one file, and collects their outcomes.
type runner struct {
	path     string
	report   Report
	failures []error
}

// run runs a check that returns a description of what it saw. It reports whether the check ran to its end,
// which the checks that build on it require. One that ends with findings has failed, but has run to its end.
func (r *runner) run(ctx context.Context, name string, check func() (detail string, err error)) bool {
	if ctx.Err() != nil {
		return false
	}
	start := time.Now()
	detail, err := check()
	if ctx.Err() != nil {
		return false
	}
	if errors.Is(err, errNotApplicable) {
		return true
	}
	if err != nil {
		detail = err.Error()
		r.failures = append(r.failures, &CheckError{Path: r.path, Name: name, Err: err})
	}
	r.report.Checks = append(r.report.Checks, Check{Name: name, OK: err == nil, Detail: detail, Took: time.Since(start)})
	_, onlyFindings := errors.AsType[*findings](err)
	return err == nil || onlyFindings
}

// load is run for a check that also returns something for later checks.
func load[T any](ctx context.Context, r *runner, name string, check func() (T, string, error)) (value T, ok bool) {
	ok = r.run(ctx, name, func() (detail string, err error) {
		value, detail, err = check()
		return detail, err
	})
	return value, ok
}

func (r *runner) err(ctx context.Context) error {
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	return errors.Join(r.failures...)
}

// maxFindings is how many of a check's findings are listed. The rest are counted.
const maxFindings = 20

// findings are the problems that a check found without being stopped by them.
type findings struct {
	first []string
	count int
}

func (f *findings) add(finding string) {
	f.count++
	if f.count <= maxFindings {
		f.first = append(f.first, finding)
	}
}

// err returns the findings as an error, or nil if there are none.
func (f *findings) err() error {
	if f.count == 0 {
		return nil
	}
	return f
}

// Error's first line makes sense by itself.
func (f *findings) Error() string {
	if f.count == 1 {
		return f.first[0]
	}
	text := fmt.Sprintf("%s (and %d more)\n  %s", f.first[0], f.count-1, strings.Join(f.first[1:], "\n  "))
	if f.count > len(f.first) {
		text += fmt.Sprintf("\n  and %d that are not listed", f.count-len(f.first))
	}
	return text
}
