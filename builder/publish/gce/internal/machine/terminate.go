package machine

import (
	"context"
	"fmt"
	"net/http"
	"path"
	"slices"
	"strconv"
	"strings"

	"google.golang.org/api/compute/v1"

	"github.com/nodebake/nodebake/builder/publish"
	"github.com/nodebake/nodebake/builder/publish/gce/internal/client"
	"github.com/nodebake/nodebake/builder/publish/internal/job"
)

// Terminate deletes a machine with the boot disk that Launch gave it, and keeps every other disk.
func Terminate(ctx context.Context, c *client.Client, zone, name string) (*publish.Termination, error) {
	result := &publish.Termination{Cloud: client.CloudName, Name: name}
	instance, err := getInstance(ctx, c, zone, name)
	switch {
	// A misspelled project or endpoint is not found either, and says nothing about the machine.
	case client.Status(err) == http.StatusNotFound && strings.Contains(job.APIError(err).Message, "/instances/"):
		return result, nil
	case err != nil:
		return nil, err
	case instance.Labels[job.LaunchTag] == "":
		return nil, fmt.Errorf("nodebake did not launch the machine %s in %s: it has no label %s", name, zone, job.LaunchTag)
	case instance.DeletionProtection:
		return nil, fmt.Errorf("the machine %s is protected against deletion: turn that off first", name)
	}
	bootDisk, err := ownBootDisk(ctx, c, zone, instance)
	if err != nil {
		return nil, err
	}
	if err := deleteInstanceKeepingDisks(ctx, c, zone, instance, bootDisk); err != nil {
		return nil, err
	}
	result.Removed, result.Kept = outcome(instance, bootDisk)
	if c.DryRun {
		result.Removed, result.Plan = nil, c.Plan()
	}
	return result, nil
}

func deleteInstanceKeepingDisks(ctx context.Context, c *client.Client, zone string, instance *compute.Instance, bootDisk string) error {
	id := strconv.FormatUint(instance.Id, 10)
	for _, disk := range disksAtRisk(instance, bootDisk) {
		action := "turn off auto-delete for the disk " + path.Base(disk.Source)
		err := c.Step(ctx, action, func(ctx context.Context, requestID string) (*compute.Operation, error) {
			return c.Compute.Instances.SetDiskAutoDelete(c.Project, zone, id, false, disk.DeviceName).RequestId(requestID).Context(ctx).Do()
		})
		if client.IgnoreNotFound(err) != nil {
			return err
		}
	}
	check := func(ctx context.Context) error {
		now, err := getInstance(ctx, c, zone, id)
		if err != nil {
			return client.IgnoreNotFound(err)
		}
		if disks := disksAtRisk(now, bootDisk); len(disks) > 0 {
			return fmt.Errorf("%w: the disk %s would be deleted with it", client.ErrChanged, path.Base(disks[0].Source))
		}
		return nil
	}
	return client.IgnoreNotFound(c.Step(ctx, "delete the machine "+instance.Name, client.Guarded(check, deleteInstance(c, zone, id))))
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
	removed = []string{"the machine " + client.RelativeLink(instance.SelfLink)}
	for _, d := range instance.Disks {
		switch {
		case isLocalSSD(d):
		case d.AutoDelete && d.Source == bootDisk:
			removed = append(removed, "the boot disk "+client.RelativeLink(d.Source))
		default:
			kept = append(kept, "the disk "+client.RelativeLink(d.Source))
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
