package builder

import (
	"context"
	"io"
	"time"

	"github.com/nodebake/nodebake/builder/internal/boottest"
	"github.com/nodebake/nodebake/builder/internal/verify"
	"github.com/nodebake/nodebake/internal/usage"
)

// VerifyOptions are the settings of Verify. The zero value checks an image without booting it.
type VerifyOptions struct {
	// Boot also runs a throw-away copy in QEMU, with no outside network, until it has run a pod.
	Boot bool
	// AllowSecrets are files that may hold a key, password or token: absolute paths in the
	// image, with the wildcards of path.Match. A folder stands for all in it.
	AllowSecrets []string
	// Certificate, if set, is the path of the certificate whose key must have signed the kernel image.
	Certificate string
	// Timeout bounds the boot. It defaults to 10 minutes.
	Timeout time.Duration
	// Console, if set, gets the guest's serial console.
	Console io.Writer
	// Progress, if set, gets a task for each check.
	Progress func(Event)
}

// Check is the outcome of one of Verify's checks.
type Check struct {
	Name string
	OK   bool
	// Detail says what was seen, or what is wrong.
	Detail string
	Took   time.Duration
}

// Verify checks an image of any format, or a bundle, against its manifest. It returns the checks that it
// made, and an error if one of them failed. The image is never changed.
func Verify(ctx context.Context, path string, o VerifyOptions) ([]Check, error) {
	options, err := o.parse()
	if err != nil {
		return nil, err
	}
	if verify.IsBundle(ctx, path) {
		if o.Boot || o.Certificate != "" {
			return nil, &usage.Error{Message: path + " is a bundle, which cannot be booted and has no signature"}
		}
		report, err := verify.Bundle(ctx, path, options)
		return publicChecks(report.Checks), err
	}
	file, report, err := verify.Image(ctx, path, options)
	checks := publicChecks(report.Checks)
	if err != nil {
		return checks, err
	}
	defer file.Close()
	if !o.Boot {
		return checks, nil
	}
	bootable, format := file.Bootable()
	booted, err := boottest.Run(ctx, bootable, format, report.Manifest, boottest.Options{Timeout: o.Timeout, Console: o.Console, Signer: report.Signer, Progress: o.Progress})
	for _, c := range booted {
		checks = append(checks, Check(c))
	}
	if ctx.Err() != nil {
		err = context.Cause(ctx)
	}
	return checks, err
}

func (o VerifyOptions) parse() (options verify.Options, err error) {
	if options.AllowSecrets, err = verify.ParseAllowed(o.AllowSecrets); err != nil {
		return options, &usage.Error{Message: err.Error()}
	}
	if o.Certificate == "" {
		return options, nil
	}
	if options.Signer, err = readCertificate(o.Certificate); err != nil {
		return options, &usage.Error{Message: "--cert: " + err.Error()}
	}
	return options, nil
}

func publicChecks(outcomes []verify.Check) (checks []Check) {
	for _, c := range outcomes {
		checks = append(checks, Check(c))
	}
	return checks
}
