// Package boottest boots an image with no outside network and checks that it works as a node.
package boottest

import (
	"cmp"
	"context"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/nodebake/nodebake/internal/build/vm"
	"github.com/nodebake/nodebake/internal/progress"
	"github.com/nodebake/nodebake/internal/spec/paths"
	"github.com/nodebake/nodebake/manifests"
)

// Check is the outcome of one check.
type Check struct {
	Name string
	OK   bool
	// Detail says in one line what was seen, or what went wrong.
	Detail string
	// Took is the time since the check before it ended.
	Took time.Duration
}

// Options are the settings of Run. The zero value works.
type Options struct {
	// Timeout bounds the whole run. It defaults to 10 minutes, enough for emulation on a busy host.
	Timeout time.Duration
	// Console, if set, receives the guest's serial console.
	Console io.Writer
	// Signer, if set, is the one certificate that the firmware trusts.
	Signer *x509.Certificate
	// Progress gets a task for each check.
	Progress progress.Func
}

const (
	defaultTimeout = 10 * time.Minute
	// extraSpace is how much larger than the image the disk is.
	extraSpace = 8 << 30
	tailLines  = 20
	// minEvidenceTimeout is how long, at least, a guest that has failed gets to print its logs.
	minEvidenceTimeout = 20 * time.Second
)

// Run boots a throw-away copy of image, whose format is raw, qcow2 or vhd, and
// returns the checks that it made. It stops at the first that fails for good, or at the time-out:
// the error then gives the cause, the guest's own logs on the matter and the console's tail.
func Run(ctx context.Context, image, format string, m *manifests.Manifest, o Options) ([]Check, error) {
	config, err := nodeConfig(m)
	if err != nil {
		return nil, fmt.Errorf("boot %s: %w", image, err)
	}
	size, err := vm.ImageSize(ctx, image, format)
	if err != nil {
		return nil, fmt.Errorf("boot %s: %w", image, err)
	}
	timeout, last := cmp.Or(o.Timeout, defaultTimeout), time.Now()
	// The machine outlives the time-out, so that it can still be asked what went wrong.
	machine, err := vm.Start(ctx, vm.Config{
		Arch:    m.Arch,
		Disks:   []vm.Disk{{Image: image, Format: format, Size: size + extraSpace}},
		FwCfg:   map[string][]byte{paths.FwCfgName: config},
		SMBIOS:  []string{"type=11,value=io.systemd.stub.kernel-cmdline-extra=" + guestTimeouts(timeout)},
		Console: o.Console, SecureBoot: o.Signer, StartTimeout: timeout,
	})
	if err != nil {
		return nil, fmt.Errorf("boot %s: %w", image, err)
	}
	defer machine.Close()

	limited, cancel := context.WithDeadlineCause(ctx, last.Add(timeout), fmt.Errorf("timed out after %v", timeout))
	defer cancel()
	g := &guest{machine: machine, accelerator: machine.Accelerator, manifest: m, diskSize: size + extraSpace, secureBoot: o.Signer != nil}
	var checks []Check
	for _, s := range g.steps() {
		o.Progress.Report(progress.Event{Task: s.name, State: progress.Running})
		detail, err := s.run(limited)
		o.Progress.Finish(s.name, err)
		if ctx.Err() != nil {
			return checks, context.Cause(ctx)
		}
		if err != nil {
			detail = firstLine(err.Error())
		}
		checks = append(checks, Check{Name: s.name, OK: err == nil, Detail: detail, Took: time.Since(last)})
		last = time.Now()
		if err != nil {
			return checks, errors.Join(fmt.Errorf("boot %s: check %q failed: %w", image, s.name, err), g.evidence(ctx, s.units, max(minEvidenceTimeout, timeout/5)))
		}
	}
	return checks, nil
}

// guestTimeouts returns kernel arguments that make the guest's own time limits follow the run's, since its clock goes on while
// the host keeps it from the CPU. They get half, so that a unit that never starts fails under its own name before the run ends.
func guestTimeouts(timeout time.Duration) string {
	const initrdDefault = 3 * time.Minute // the longest of them
	seconds := int(max(initrdDefault, timeout/2).Seconds())
	return fmt.Sprintf("rootwait=%[1]d systemd.default_timeout_start_sec=%[1]d systemd.default_device_timeout_sec=%[1]d udev.event_timeout=%[1]d "+
		"systemd.setenv=SYSTEMD_BUS_TIMEOUT=%[1]d systemd.service_watchdogs=no", seconds)
}
