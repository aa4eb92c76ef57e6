package aws

import (
	"context"
	"fmt"

	"github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/aws/aws-sdk-go-v2/service/ec2/types"

	"github.com/nodebake/nodebake/builder/publish/internal/job"
	"github.com/nodebake/nodebake/internal/build/uefivar"
)

// makeStore prepares the variables with which the machines of a signed image start. They switch Secure Boot on.
func (p *publisher) makeStore() error {
	if p.certificate == nil {
		return nil
	}
	if p.store = uefiData(uefivar.Trusting(p.certificate)); len(p.store) > maxUEFIData {
		return job.Usagef("the image's certificate has %d bytes, too many for an AMI's variable store, which holds it three times", len(p.certificate.Raw))
	}
	return nil
}

// checkStore is for an AMI that this run did not register. Without the variables it would boot
// all the same, unprotected, and CopyImage neither takes them nor promises to bring them along.
func (p *publisher) checkStore(ctx context.Context, t *target, id string) error {
	if p.store == "" {
		return nil
	}
	out, err := call(ctx, t.region, &request{action: "read the UEFI variables of " + id, lag: []string{noImage}}, t.ec2.DescribeImageAttribute,
		&ec2.DescribeImageAttributeInput{ImageId: &id, Attribute: types.ImageAttributeNameUefiData})
	if err != nil {
		return err
	}
	switch value(value(out.UefiData).Value) {
	case p.store:
	case "":
		return fmt.Errorf("%s in %s holds this disk, but no UEFI variables, so its machines would not have Secure Boot; publish in that region, under a name that is free", id, t.name)
	default:
		// The same variables have many encodings, and most cannot be read without AWS's dictionary.
		p.Log.Warn("the AMI's UEFI variables are not as nodebake writes them: check which keys they hold", "id", id, "region", t.name)
	}
	return nil
}
