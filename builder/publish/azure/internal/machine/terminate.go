package machine

import (
	"context"
	"fmt"
	"path"
	"strings"

	"github.com/Azure/azure-sdk-for-go/sdk/resourcemanager/compute/armcompute/v9"

	"github.com/nodebake/nodebake/builder/publish"
	"github.com/nodebake/nodebake/builder/publish/azure/internal/client"
	"github.com/nodebake/nodebake/builder/publish/internal/job"
)

// Terminate removes what a launch has made, except the data disk.
func Terminate(ctx context.Context, c *client.Client, name string) (*publish.Termination, error) {
	t := &termination{
		Client: c, machine: machineNamed(c, name), nic: nicOf(c, name), result: publish.Termination{Cloud: client.CloudName, Name: name},
	}
	if err := t.run(ctx); err != nil {
		return nil, err
	}
	t.result.Plan = c.Plan()
	return &t.result, nil
}

type termination struct {
	*client.Client
	machine *machine
	nic     *nic
	// ownsNIC says that the interface is a launch's, and that no other machine has it.
	ownsNIC bool
	result  publish.Termination
}

func (t *termination) run(ctx context.Context) error {
	t.machine.Check = func(s *client.State) error {
		if client.Tag(s.Tags, job.LaunchTag) == "" {
			return fmt.Errorf("nodebake did not launch %s: it has no tag %s", t.machine.What, job.LaunchTag)
		}
		return nil
	}
	found, err := t.machine.Find(ctx)
	if err != nil {
		return err
	}
	if found != nil {
		if err := t.machine.Check(found); err != nil {
			return err
		}
	}
	if err := t.inspectNIC(ctx); err != nil {
		return err
	}
	if found != nil {
		if err := t.removeMachine(ctx); err != nil {
			return err
		}
	}
	if !t.ownsNIC {
		return nil
	}
	// The interface usually goes with the machine, but a launch that was killed may have left it alone.
	return t.remove(ctx, &t.nic.Resource)
}

// remove succeeds if the resource is already gone.
func (t *termination) remove(ctx context.Context, r *client.Resource) error {
	if t.Would("remove %s", r.What) {
		return nil
	}
	if err := t.Task("remove "+r.What, func() error { return r.Delete(ctx) }); err != nil {
		return err
	}
	t.result.Removed = append(t.result.Removed, r.What)
	return nil
}

func (t *termination) keep(what string) { t.result.Kept = append(t.result.Kept, what) }

// inspectNIC sets ownsNIC, and takes off the interface each public address that Azure would delete with the machine.
func (t *termination) inspectNIC(ctx context.Context) error {
	n := t.nic
	found, err := n.WaitUntilSettled(ctx)
	if found == nil {
		return err
	}
	holder := n.seen.Properties.VirtualMachine.ID
	t.ownsNIC = client.Tag(found.Tags, job.LaunchTag) != "" && (holder == "" || strings.EqualFold(holder, t.machine.id))
	if !t.ownsNIC {
		return nil
	}
	n.want = n.seen
	n.want.Properties.ProvisioningState, n.want.Properties.VirtualMachine = "", reference{}
	var endangered []string
	for i := range n.want.Properties.IPConfigurations {
		public := &n.want.Properties.IPConfigurations[i].Properties.Public
		if public.ID == "" {
			continue
		}
		t.keep("the reserved address " + public.ID)
		address, err := getAddress(ctx, t.Client, public.ID)
		if err != nil {
			return err
		}
		if strings.EqualFold(address.Properties.DeleteOption, string(armcompute.DeleteOptionsDelete)) {
			endangered = append(endangered, public.ID)
			*public = reference{}
		}
	}
	if endangered == nil || t.Would("take %s off %s", strings.Join(endangered, " and "), n.What) {
		return nil
	}
	return n.update(ctx)
}

func (t *termination) removeMachine(ctx context.Context) error {
	m := t.machine
	storage, network := value(value(m.seen.Properties).StorageProfile), value(value(m.seen.Properties).NetworkProfile)
	for _, d := range storage.DataDisks {
		t.keep("the data disk " + value(value(d.ManagedDisk).ID))
	}
	for _, n := range network.NetworkInterfaces {
		if !t.isOwnNIC(n) {
			t.keep("the network interface " + value(n.ID))
		}
	}
	if err := t.keepAttachments(ctx); err != nil {
		return err
	}
	if err := t.remove(ctx, &m.Resource); err != nil {
		return err
	}
	boot := value(storage.OSDisk)
	id := value(value(boot.ManagedDisk).ID)
	switch {
	case id == "":
		return nil
	// Launch has the disk deleted with the machine, so whoever has changed that wants it.
	case value(boot.DeleteOption) != armcompute.DiskDeleteOptionTypesDelete:
		t.keep("the boot disk " + id)
		return nil
	case !strings.EqualFold(id, t.ID(client.DiskKind, path.Base(id))):
		return nil
	}
	// Azure's own deletion of the disk may still be running, or may have failed.
	return t.remove(ctx, &t.NewDisk(path.Base(id), armcompute.Disk{}).Resource)
}

func (t *termination) isOwnNIC(n *armcompute.NetworkInterfaceReference) bool {
	return t.ownsNIC && strings.EqualFold(value(n.ID), t.nic.id)
}

// keepAttachments changes the machine so that its deletion detaches its data disks and others' interfaces.
func (t *termination) keepAttachments(ctx context.Context) error {
	m := t.machine
	// Inspecting the interface may have taken a while.
	if found, err := m.Find(ctx); found == nil || t.detachments() == nil {
		return err
	}
	if t.Would("set the data disks and further interfaces of %s to be detached, not deleted", m.What) {
		return nil
	}
	return m.Modify(ctx, "keep what is attached to "+m.What, func(found *client.State) (client.Begin, error) {
		properties := t.detachments()
		if found == nil || properties == nil {
			return nil, nil
		}
		return func(ctx context.Context) (client.Operation, error) {
			return client.Started(t.Machines.BeginUpdate(ctx, t.ResourceGroup, t.result.Name, armcompute.VirtualMachineUpdate{Properties: properties},
				&armcompute.VirtualMachinesClientBeginUpdateOptions{IfMatch: m.seen.Etag}))
		}, nil
	})
}

// detachments edits the machine that was read last, and returns the update, or nil if it needs none. An update replaces a whole list.
func (t *termination) detachments() *armcompute.VirtualMachineProperties {
	var update armcompute.VirtualMachineProperties
	seen := value(t.machine.seen.Properties)
	for _, d := range value(seen.StorageProfile).DataDisks {
		if value(d.DeleteOption) == armcompute.DiskDeleteOptionTypesDelete {
			d.DeleteOption = new(armcompute.DiskDeleteOptionTypesDetach)
			update.StorageProfile = &armcompute.StorageProfile{DataDisks: seen.StorageProfile.DataDisks}
		}
	}
	for _, n := range value(seen.NetworkProfile).NetworkInterfaces {
		if !t.isOwnNIC(n) && value(value(n.Properties).DeleteOption) == armcompute.DeleteOptionsDelete {
			n.Properties.DeleteOption = new(armcompute.DeleteOptionsDetach)
			update.NetworkProfile = seen.NetworkProfile
		}
	}
	if update.StorageProfile == nil && update.NetworkProfile == nil {
		return nil
	}
	return &update
}
