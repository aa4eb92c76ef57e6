package layer

import (
	"context"
	"errors"
	"slices"
	"testing"
	"testing/synctest"
	"time"
)

func TestConcurrentlyKeepsTheOrderAndWaitsForNeeds(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var slowErr error
		var seen Stack
		steps := Steps{
			{Name: "slow", Build: func(context.Context, Stack) (*Layer, error) {
				time.Sleep(time.Minute)
				return &Layer{}, slowErr
			}},
			{Name: "dependent", Needs: "slow", Build: func(_ context.Context, below Stack) (*Layer, error) {
				seen = below
				return &Layer{}, nil
			}},
			{Name: "nothing", Build: func(context.Context, Stack) (*Layer, error) { return nil, nil }},
			{Name: "quick", Needs: "absent", Build: func(context.Context, Stack) (*Layer, error) { return &Layer{}, nil }},
		}
		stack, err := Concurrently(t.Context(), nil, steps)
		if err != nil || len(stack) != 3 || stack[2].Name != "quick" || !slices.Equal(seen, stack[:1]) {
			t.Errorf("got %v, %v, and the dependent step saw %v", stack, err, seen)
		}

		slowErr, seen = errors.New("failed"), nil
		if _, err := Concurrently(t.Context(), nil, steps); !errors.Is(err, slowErr) || seen != nil {
			t.Errorf("after a failure: got %v, and the dependent step saw %v", err, seen)
		}
	})
}
