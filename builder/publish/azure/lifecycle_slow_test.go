//go:build linux && slow

package azure

import "testing"

func TestLifecycleFaultAtEveryOtherCall(t *testing.T) {
	faultAtCalls(t, func(call string) bool { return !isChange(call) })
}
