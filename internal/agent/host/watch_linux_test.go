package host_test

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/nodebake/nodebake/internal/agent/host"
	"github.com/nodebake/nodebake/internal/agent/host/hosttest"
)

func TestWatchNetworkWakesForAnAddress(t *testing.T) {
	if !hosttest.InNamespaces(t) {
		return
	}
	system, err := host.Machine()
	hosttest.Must(t, err)
	h := &host.Host{Root: "/", System: system}
	watch := h.WatchNetwork()
	defer watch.Close()

	hosttest.Must(t, h.Run(t.Context(), "ip", "address", "add", "192.0.2.1/24", "dev", "lo"))
	if changed, err := watch.Wait(t.Context(), time.Hour); !changed || err != nil {
		t.Errorf("after a new address it returned %t, %v", changed, err)
	}
	if changed, err := watch.Wait(t.Context(), time.Millisecond); changed || err != nil {
		t.Errorf("with nothing new it returned %t, %v", changed, err)
	}
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	if _, err := watch.Wait(ctx, time.Hour); !errors.Is(err, context.Canceled) {
		t.Errorf("when cancelled it returned %v", err)
	}
}
