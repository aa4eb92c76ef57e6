package gce

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"path"
	"slices"
	"strconv"
	"strings"

	"google.golang.org/api/compute/v1"

	"github.com/nodebake/nodebake/builder/publish"
	"github.com/nodebake/nodebake/builder/publish/internal/job"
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
	c, err := connect(ctx, job.New(o.Common), o.Account)
	if err != nil {
		return nil, err
	}
	result, err := c.terminate(ctx, o.Zone, name)
	return result, c.Finish(ctx, err)
}

func (c *client) terminate(ctx context.Context, zone, name string) (*publish.Termination, error) {
	result := &publish.Termination{Cloud: cloudName, Name: name}
	instance, err := c.getInstance(ctx, zone, name)
	switch {
	// A misspelled project or endpoint is not found either, and says nothing about the machine.
	case status(err) == http.StatusNotFound && strings.Contains(job.APIError(err).Message, "/instances/"):
		return result, nil
	case err != nil:
		return nil, err
	case instance.Labels[job.LaunchTag] == "":
		return nil, fmt.Errorf("nodebake did not launch the machine %s in %s: it has no label %s", name, zone, job.LaunchTag)
	case instance.DeletionProtection:
		return nil, fmt.Errorf("the machine %s is protected against deletion: turn that off first", name)
	}
	bootDisk, err := c.ownBootDisk(ctx, zone, instance)
	if err != nil {
		return nil, err
	}
	if err := c.deleteInstanceKeepingDisks(ctx, zone, instance, bootDisk); err != nil {
		return nil, err
	}
	result.Removed, result.Kept = outcome(instance, bootDisk)
	if c.DryRun {
		result.Removed, result.Plan = nil, c.Plan()
	}
	return result, nil
}

func (c *client) deleteInstanceKeepingDisks(ctx context.Context, zone string, instance *compute.Instance, bootDisk string) error {
	id := strconv.FormatUint(instance.Id, 10)
	for _, disk := range disksAtRisk(instance, bootDisk) {
		action := "turn off auto-delete for the disk " + path.Base(disk.Source)
		err := c.step(ctx, action, func(ctx context.Context, requestID string) (*compute.Operation, error) {
			return c.compute.Instances.SetDiskAutoDelete(c.project, zone, id, false, disk.DeviceName).RequestId(requestID).Context(ctx).Do()
		})
		if ignoreNotFound(err) != nil {
			return err
		}
	}
	check := func(ctx context.Context) error {
		now, err := c.getInstance(ctx, zone, id)
		if err != nil {
			return ignoreNotFound(err)
		}
		if disks := disksAtRisk(now, bootDisk); len(disks) > 0 {
			return fmt.Errorf("%w: the disk %s would be deleted with it", errChanged, path.Base(disks[0].Source))
		}
		return nil
	}
	return ignoreNotFound(c.step(ctx, "delete the machine "+instance.Name, guarded(check, c.deleteInstance(zone, id))))
}

// disksAtRisk are those that GCE would delete with the machine, and that Launch did not create for it alone.
func disksAtRisk(instance *compute.Instance, bootDisk string) []*compute.AttachedDisk {
	return slices.DeleteFunc(slices.Clone(instance.Disks), func(d *compute.AttachedDisk) bool {
		return !d.AutoDelete || isLocalSSD(d) || d.Source == bootDisk
	})
}

// isLocalSSD reports a disk that is part of the machine, and cannot outlive it.
func isLocalSSD(d *compute.AttachedDisk) bool { return d.Type == "SCRATCH" }

// outcome describes what goes with a machine, and what stays.
func outcome(instance *compute.Instance, bootDisk string) (removed, kept []string) {
	removed = []string{"the machine " + relativeLink(instance.SelfLink)}
	for _, d := range instance.Disks {
		switch {
		case isLocalSSD(d):
		case d.AutoDelete && d.Source == bootDisk:
			removed = append(removed, "the boot disk "+relativeLink(d.Source))
		default:
			kept = append(kept, "the disk "+relativeLink(d.Source))
		}
	}
	for _, nic := range instance.NetworkInterfaces {
		for _, access := range nic.AccessConfigs {
			// An instance does not say whether its address is reserved, and someone may have replaced Launch's.
			if access.NatIP != "" {
				kept = append(kept, "the address "+access.NatIP+", if it is reserved")
			}
		}
	}
	return removed, kept
}
