package platform

import (
	"context"
	"time"

	"github.com/nodebake/nodebake/internal/agent/host"
	"github.com/nodebake/nodebake/internal/retry"
)

// findVolume returns the device of a file system with one of the labels, or "" if there is none.
// It waits until the device appears or udev has processed every device.
func findVolume(ctx context.Context, h *host.Host, labels ...string) string {
	lookup := func() string { return volumeWithLabel(h, labels...) }
	if device := lookup(); device != "" {
		return device
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	go func() {
		defer cancel()
		_, _ = retry.Poll(ctx, retry.Every(50*time.Millisecond), retry.Forever, func() (bool, error) { return lookup() != "", nil })
	}()
	h.AwaitColdplug(ctx)
	return lookup()
}

// volumeWithLabel is findVolume without the wait.
func volumeWithLabel(h *host.Host, labels ...string) string {
	for _, label := range labels {
		if device := "/dev/disk/by-label/" + label; h.Running() && h.Exists(device) {
			return device
		}
	}
	return ""
}
