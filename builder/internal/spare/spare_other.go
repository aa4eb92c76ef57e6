//go:build !linux

package spare

import (
	"errors"
	"os"

	"github.com/nodebake/nodebake/internal/cache"
)

// Keep does nothing on this system.
func Keep(*cache.Cache, string) {}

// Drop does nothing on this system.
func Drop(*cache.Cache, string) {}

// Take finds nothing on this system.
func Take(*cache.Cache, string) *os.File { return nil }

func punch(*os.File, int64, int64) error { return errors.ErrUnsupported }
