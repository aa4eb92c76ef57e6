package host

import (
	"context"
	"time"

	"github.com/nodebake/nodebake/internal/retry"
)

// NetworkWatch wakes a caller that waits for links, addresses or routes.
type NetworkWatch interface {
	// Wait returns after d, or sooner if something has changed since the last call. It reports whether something may have.
	Wait(ctx context.Context, d time.Duration) (changed bool, err error)
	Close() error
}

// WatchNetwork returns a watch that only sleeps if the machine cannot tell of changes.
func (h *Host) WatchNetwork() NetworkWatch {
	if s, ok := h.System.(interface{ watchNetwork() (NetworkWatch, error) }); ok {
		if w, err := s.watchNetwork(); err == nil {
			return w
		}
	}
	return sleeper{}
}

type sleeper struct{}

func (sleeper) Wait(ctx context.Context, d time.Duration) (bool, error) {
	return true, retry.Sleep(ctx, d)
}

func (sleeper) Close() error { return nil }
