//go:build linux && slow

package aws

import (
	"testing"

	"github.com/nodebake/nodebake/builder/publish/internal/cloudtest"
	fakeaws "github.com/nodebake/nodebake/internal/fake/aws"
	"github.com/nodebake/nodebake/internal/fake/faults"
)

func faultAt(fault faults.Fault, fatal bool) disturbance {
	return disturbance{fatal: fatal, rule: func(n int, _ func()) faults.Rule { return faults.Nth(n, fault) }}
}

func TestLifecycleFaultAtEveryCall(t *testing.T) {
	all := map[string]disturbance{"refusal": faultAt(refuse, true), "kill before": killAt(false), "kill after": killAt(true)}
	for kind, fault := range cloudtest.TransientFaults(fakeaws.Throttle) {
		all[kind] = faultAt(fault, false)
	}
	for kind, d := range all {
		t.Run(kind, func(t *testing.T) { disturbEach(t, d, func(string) bool { return true }) })
	}
}
