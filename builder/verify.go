package builder

import (
	"context"
	"io"
	"slices"
	"time"

	"github.com/nodebake/nodebake/builder/internal/boottest"
	"github.com/nodebake/nodebake/builder/internal/secureboot"
	"github.com/nodebake/nodebake/builder/internal/verify"
	"github.com/nodebake/nodebake/internal/usage"
)

// VerifyOptions are the settings of Verify. The zero value checks an image without booting it.
type VerifyOptions struct {
	// Boot also runs a temporary copy in QEMU, with no outside network, until it has run a pod.
	Boot bool
	// AllowSecrets are files that may hold a key, password or token: absolute paths in the
	// image, with the wildcards of path.Match. A directory covers everything in it.
	AllowSecrets []string
	// Certificate, if set, is the path of the certificate that the UKI must be signed with.
	Certificate string
	// Timeout limits the boot. It defaults to 10 minutes.
	Timeout time.Duration
	// Console, if set, gets the guest's serial console.
	Console io.Writer
	// Progress, if set, gets a task for each check of the booted guest.
	Progress func(Event)
}

// Check is the result of one of Verify's checks.
type Check = verify.Check

// Verify checks an image of any format, or a bundle, against its manifest. It returns the checks
// that ran, and an error that matches ErrCheckFailed if one of them failed. It never changes the image.
func Verify(ctx context.Context, path string, o VerifyOptions) ([]Check, error) {
	options, err := o.parse()
	if err != nil {
		return nil, err
	}
	run := verifyImage
	if verify.IsBundle(ctx, path) {
		run = verifyBundle
	}
	checks, err := run(ctx, path, options, o)
	if err != nil && slices.ContainsFunc(checks, func(c Check) bool { return !c.OK }) {
		err = kindError{err, ErrCheckFailed}
	}
	return checks, err
}

func verifyImage(ctx context.Context, path string, options verify.Options, o VerifyOptions) ([]Check, error) {
	file, report, err := verify.Image(ctx, path, options)
	if err != nil {
		return report.Checks, err
	}
	defer file.Close()
	if !o.Boot {
		return report.Checks, nil
	}
	bootable, format := file.Bootable()
	booted, err := boottest.Run(ctx, bootable, format, report.Manifest, boottest.Options{
		Timeout: o.Timeout, Console: o.Console, Signer: report.Signer, Progress: o.Progress,
	})
	if ctx.Err() != nil {
		err = context.Cause(ctx)
	}
	return slices.Concat(report.Checks, booted), err
}

func verifyBundle(ctx context.Context, path string, options verify.Options, o VerifyOptions) ([]Check, error) {
	if o.Boot || o.Certificate != "" {
		return nil, usage.Errorf("", "%s is a bundle, which cannot be booted and has no signature", path)
	}
	report, err := verify.Bundle(ctx, path, options)
	return report.Checks, err
}

func (o VerifyOptions) parse() (verify.Options, error) {
	allowed, err := verify.ParseAllowed(o.AllowSecrets)
	if err != nil {
		return verify.Options{}, err
	}
	options := verify.Options{AllowSecrets: allowed}
	if o.Certificate == "" {
		return options, nil
	}
	if options.Signer, err = secureboot.LoadCertificate(o.Certificate); err != nil {
		return verify.Options{}, usage.Errorf(usage.Certificate, "read the certificate: %v", err)
	}
	return options, nil
}
