package layer

import (
	"context"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/nodebake/nodebake/internal/build/tree"
	"github.com/nodebake/nodebake/internal/progress"
)

// Step builds one layer.
type Step struct {
	Name string
	// Build returns the layer, or nil if there is nothing to add.
	Build func(ctx context.Context, below Stack) (*Layer, error)
	// Needs names an earlier step for Concurrently to wait for. If the list has that step, Build gets its layer.
	Needs string
	// After, if set, is closed when Concurrently may start the step.
	After <-chan struct{}
	// Quiet steps report their own progress.
	Quiet bool
}

// Steps is any number of steps. It lets a layer that is optional or repeated be one item in a list.
type Steps []Step

// One returns a single step.
func One(name string, build func(ctx context.Context, below Stack) (*Layer, error)) Steps {
	return Steps{{Name: name, Build: build}}
}

// After returns steps that wait for a channel to be closed.
func After(ready <-chan struct{}, list ...Steps) Steps {
	steps := slices.Concat(list...)
	for i := range steps {
		steps[i].After = ready
	}
	return steps
}

// Concurrently runs steps that do not need the layers below them, and returns their layers in the order of the list.
func Concurrently(ctx context.Context, report progress.Func, list ...Steps) (Stack, error) {
	steps := slices.Concat(list...)
	built, done := make(Stack, len(steps)), make([]chan struct{}, len(steps))
	g, ctx := errgroup.WithContext(ctx)
	g.SetLimit(8)
	for i, s := range steps {
		done[i] = make(chan struct{})
		needed := slices.IndexFunc(steps[:i], func(earlier Step) bool { return earlier.Name == s.Needs })
		g.Go(func() (err error) {
			if err := await(ctx, s.After); err != nil {
				return err
			}
			var below Stack
			if needed >= 0 {
				if err := await(ctx, done[needed]); err != nil {
					return err
				}
				below = Stack{built[needed]}
			}
			built[i], err = s.run(ctx, report, below)
			if err != nil {
				return err
			}
			close(done[i])
			return nil
		})
	}
	if err := g.Wait(); err != nil {
		return nil, err
	}
	return slices.DeleteFunc(built, func(l *Layer) bool { return l == nil }), nil
}

func await(ctx context.Context, ready <-chan struct{}) error {
	if ready == nil {
		return nil
	}
	select {
	case <-ready:
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

// InOrder runs each step on all the layers before it, and returns the stack with the new layers on top.
func InOrder(ctx context.Context, report progress.Func, stack Stack, list ...Steps) (Stack, error) {
	stack = slices.Clone(stack)
	for _, s := range slices.Concat(list...) {
		l, err := s.run(ctx, report, stack)
		if err != nil {
			return nil, err
		}
		if l != nil {
			stack = append(stack, l)
		}
	}
	return stack, nil
}

func (s Step) run(ctx context.Context, report progress.Func, below Stack) (*Layer, error) {
	if s.Quiet {
		report = nil
	}
	start := time.Now()
	report.Report(progress.Event{Task: s.Name, State: progress.Running})
	l, err := s.Build(ctx, below)
	if err != nil || l == nil {
		report.Finish(s.Name, err)
		return nil, err
	}
	l.Name, l.Digest, l.Took = s.Name, tree.Digest(l.Trees...), time.Since(start)
	state := progress.Done
	if l.CacheHit {
		state = progress.Cached
	}
	report.Report(progress.Event{Task: s.Name, State: state})
	return l, nil
}
