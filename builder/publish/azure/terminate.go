package azure

import (
	"cmp"
	"context"

	"github.com/nodebake/nodebake/builder/publish"
	"github.com/nodebake/nodebake/builder/publish/azure/internal/machine"
	"github.com/nodebake/nodebake/builder/publish/internal/job"
	"github.com/nodebake/nodebake/builder/publish/internal/validate"
)

// TerminateOptions are the settings of Terminate.
type TerminateOptions struct {
	publish.Common
	Account
}

// Terminate removes a machine that Launch has started, with its boot disk and its network interface, and waits
// until they are gone. It keeps all else that is attached. A machine that does not exist is no error.
func Terminate(ctx context.Context, name string, o TerminateOptions) (*publish.Termination, error) {
	if err := cmp.Or(validate.Common(o.Common), o.completeInAnyRegion(), machineRule.Required("", "machine name", name)); err != nil {
		return nil, err
	}
	c, err := o.connect(job.New(o.Common), o.Subscription)
	if err != nil {
		return nil, err
	}
	defer c.Close()
	return machine.Terminate(ctx, c, name)
}
