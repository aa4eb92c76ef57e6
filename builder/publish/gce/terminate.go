package gce

import (
	"cmp"
	"context"

	"github.com/nodebake/nodebake/builder/publish"
	"github.com/nodebake/nodebake/builder/publish/gce/internal/machine"
	"github.com/nodebake/nodebake/builder/publish/internal/validate"
)

// TerminateOptions are the settings of Terminate.
type TerminateOptions struct {
	publish.Common
	Account
	// Zone is required.
	Zone string
}

// Terminate deletes a machine that Launch started, with the boot disk that Launch gave it, and waits
// until both are gone. Every other disk and the reserved address are kept. A machine that is gone is no error.
func Terminate(ctx context.Context, name string, o TerminateOptions) (*publish.Termination, error) {
	err := cmp.Or(nameRule.Required("", "machine's name", name), zoneRule.Required("Zone", "zone", o.Zone), o.validateAccount(), validate.Common(o.Common))
	if err != nil {
		return nil, err
	}
	c, err := o.connect(ctx, o.Common)
	if err != nil {
		return nil, err
	}
	result, err := machine.Terminate(ctx, c, o.Zone, name)
	return result, c.Finish(ctx, err)
}
