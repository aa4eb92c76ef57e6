package platform

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"slices"

	"github.com/nodebake/nodebake/internal/agent/fault"
	"github.com/nodebake/nodebake/internal/agent/host"
	"github.com/nodebake/nodebake/internal/lazyregexp"
	"github.com/nodebake/nodebake/internal/spec/paths"
)

const savedGuestInfoPath = paths.StateDir + "/vsphere-guestinfo.json"

// guestInfoKey keeps a name from the metadata from adding to a command.
var guestInfoKey = lazyregexp.New(`^[\w.-]+$`)

// savedGuestInfo has the values that were cleared.
type savedGuestInfo struct {
	// VMID keeps a machine that was made from this one's disk from using the copy.
	VMID     string     `json:"vmID"`
	UserData guestValue `json:"userData"`
	// Digest is that of the user data as it was in guestinfo, before its token was overwritten.
	Digest   string     `json:"digest"`
	Metadata guestValue `json:"metadata"`
}

func loadGuestInfo(h *host.Host) (saved savedGuestInfo, ok bool) {
	err := json.Unmarshal([]byte(h.Text(savedGuestInfoPath)), &saved)
	return saved, err == nil
}

func (c *vSphereClient) savedCopy() savedGuestInfo {
	if saved, ok := loadGuestInfo(c.host); ok && saved.VMID == c.vmID() {
		return saved
	}
	return savedGuestInfo{VMID: c.vmID()}
}

// hideUserData does not decode the user data or need valid metadata, so that neither can keep a secret in guestinfo.
func (c *vSphereClient) hideUserData(ctx context.Context, take bool) error {
	// A node's disk may have moved to another hypervisor.
	if !take && (!c.host.Exists(savedGuestInfoPath) || !hasVMwareDMI(c.host)) {
		return nil
	}
	// kubelet's unit does this too, if it starts before the agent has run.
	unlock, err := c.host.WaitForLock(ctx, paths.RunDir+"/guestinfo.lock")
	if err != nil {
		return err
	}
	defer unlock()
	userData, err := c.value(ctx, "userdata")
	if err != nil {
		return err
	}
	metadata, err := c.value(ctx, "metadata")
	if err != nil {
		return err
	}
	saved, keys := c.savedCopy(), c.keysToClear(metadata)
	if metadata.Text != nil && slices.Contains(keys, "metadata") {
		saved.Metadata = metadata
	} else if userData.Text == nil {
		return c.clearAll(ctx, keys)
	}
	// What a power cycle brings back must not replace the copy that has no token.
	if digest := fmt.Sprintf("%x", sha256.Sum256(userData.Text)); userData.Text != nil && (take || digest != saved.Digest) {
		saved.UserData, saved.Digest = userData, digest
	}
	if err := c.save(ctx, saved); err != nil {
		return fault.Retryable(fault.Other, "save a copy of the user data: %w", err).WithHint("check that the disk is not full")
	}
	return c.clearAll(ctx, keys)
}

// keysToClear adds those that the metadata lists for cloud-init. The metadata is last, since a run after a kill needs its list.
// Nothing else is cleared: Cluster API's provider would write the metadata again, and the vendor data is not the agent's.
func (c *vSphereClient) keysToClear(metadata guestValue) []string {
	m, _ := parseVSphereMetadata(metadata) // a later step reports the error
	listed := m.texts("redact", "cleanup-guestinfo")
	keys := []string{"userdata"}
	for _, key := range listed {
		if guestInfoKey.MatchString(key) && key != "metadata" && !slices.Contains(keys, key) {
			keys = append(keys, key)
		}
	}
	if slices.Contains(listed, "metadata") {
		keys = append(keys, "metadata")
	}
	return keys
}

// save returns once the copy would survive a loss of power.
func (c *vSphereClient) save(ctx context.Context, saved savedGuestInfo) error {
	if err := c.host.WriteJSON(savedGuestInfoPath, saved, 0o600); err != nil {
		return err
	}
	return c.host.Run(ctx, "sync", paths.StateDir)
}

func (c *vSphereClient) clearAll(ctx context.Context, keys []string) error {
	for _, key := range keys {
		text, err := c.get(ctx, key)
		if err != nil {
			return err
		}
		if text == nil || c.host.Planned("clear guestinfo.%s", key) {
			continue
		}
		if err := c.clear(ctx, key); err != nil {
			return err
		}
		c.log.Info("cleared a key of guestinfo", "key", key)
	}
	return nil
}

func replaceSavedGuestInfo(h *host.Host, data []byte) error {
	saved, ok := loadGuestInfo(h)
	if !ok {
		return h.RemoveAll(savedGuestInfoPath)
	}
	saved.UserData = guestValue{Text: data}
	return h.WriteJSON(savedGuestInfoPath, saved, 0o600)
}
