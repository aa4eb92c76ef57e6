package image

import (
	"context"
	"crypto/x509"
	"fmt"

	"github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/aws/aws-sdk-go-v2/service/ec2/types"

	"github.com/nodebake/nodebake/builder/publish/aws/internal/client"
	"github.com/nodebake/nodebake/builder/publish/internal/validate"
	"github.com/nodebake/nodebake/internal/build/uefivar"
)

// uefiDataFor returns the variable store that turns Secure Boot on and trusts only a certificate, or "" for none.
func uefiDataFor(certificate *x509.Certificate) (string, error) {
	if certificate == nil {
		return "", nil
	}
	data := encodeUEFIData(uefivar.Trusting(certificate))
	if len(data) > maxUEFIData {
		return "", validate.Errorf("",
			"the image's certificate has %d bytes, too many for an AMI's variable store, which holds it three times", len(certificate.Raw))
	}
	return data, nil
}

// checkUEFIData reads back the store of an AMI that this run did not register. Without a store it
// would still boot, unprotected, and CopyImage neither takes a store nor promises to copy one.
func (r *region) checkUEFIData(ctx context.Context, id, want string) error {
	if want == "" {
		return nil
	}
	q := &client.Request{Action: "read the UEFI variables of " + id, StaleCodes: []string{client.ImageNotFound}}
	out, err := client.Call(ctx, r.Region, q, r.EC2.DescribeImageAttribute,
		&ec2.DescribeImageAttributeInput{ImageId: &id, Attribute: types.ImageAttributeNameUefiData})
	if err != nil {
		return err
	}
	got := value(value(out.UefiData).Value)
	if got == "" {
		return fmt.Errorf("%s in %s holds this disk, but no UEFI variables, so its machines would not have Secure Boot; "+
			"publish in that region, under a name that is free", id, r.Name)
	}
	if got != want {
		// The same variables have many encodings, and most cannot be read without AWS's dictionary.
		r.Log.Warn("the AMI's UEFI variables are not as nodebake writes them: check which keys they hold", "id", id, "region", r.Name)
	}
	return nil
}
