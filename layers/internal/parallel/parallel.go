// Package parallel runs independent work a few items at a time.
package parallel

import (
	"context"
	"errors"

	"golang.org/x/sync/errgroup"
)

const workers = 4

// Map returns the result of do for each item. It does not stop at a failure, and reports all of them in the items' order.
func Map[T, R any](ctx context.Context, items []T, do func(T) (R, error)) ([]R, error) {
	results, errs := make([]R, len(items)), make([]error, len(items))
	var g errgroup.Group
	g.SetLimit(workers)
	for i, item := range items {
		g.Go(func() error {
			results[i], errs[i] = do(item)
			return nil
		})
	}
	_ = g.Wait()
	if ctx.Err() != nil {
		return nil, context.Cause(ctx)
	}
	return results, errors.Join(errs...)
}

// Each is Map for work without a result.
func Each[T any](ctx context.Context, items []T, do func(T) error) error {
	_, err := Map(ctx, items, func(item T) (struct{}, error) { return struct{}{}, do(item) })
	return err
}
