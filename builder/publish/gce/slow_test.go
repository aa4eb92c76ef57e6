//go:build linux && slow

package gce

import "testing"

func TestLifecycleUnderEveryFault(t *testing.T) { testLifecycle(t, true) }
