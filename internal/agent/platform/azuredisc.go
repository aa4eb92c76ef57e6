package platform

import (
	"context"
	"encoding/json"
	"encoding/xml"
	"errors"
	"strings"
	"time"

	"github.com/nodebake/nodebake/internal/agent/fault"
	"github.com/nodebake/nodebake/internal/spec/paths"
)

// savedCustomData outlasts the disc, which Azure takes away once the machine has reported ready.
const savedCustomData = paths.StateDir + "/azure-custom-data.json"

type customDataCopy struct {
	// VMID keeps a machine made from this one's disk from using the copy.
	VMID string `json:"vmID"`
	Data []byte `json:"data"`
}

func (c *azure) customData(ctx context.Context, vm azureInstance) ([]byte, error) {
	if c.discSought.IsZero() {
		c.discSought = time.Now()
	}
	var saved customDataCopy
	if json.Unmarshal([]byte(c.host.Text(savedCustomData)), &saved) == nil && saved.VMID == vm.Compute.VMID {
		return saved.Data, nil
	}
	if !c.host.Running() {
		return nil, nil
	}
	ovf, err := c.awaitDisc(ctx, strings.ToLower(strings.Trim(string(vm.Extended.Compute.HasCustomData), `"`)))
	if ovf == nil {
		return nil, err
	}
	data, err := parseOVF(ovf)
	if err != nil {
		return nil, err
	}
	// Only customData is kept: the file may also have the administrator's password.
	text, err := json.Marshal(customDataCopy{VMID: vm.Compute.VMID, Data: data})
	if err == nil {
		err = c.host.WriteFile(savedCustomData, text, 0o600)
	}
	if err != nil {
		return nil, fault.Retryable(fault.Other, "keep a copy of customData: %w", err).WithHint("check that the disk is not full")
	}
	return data, nil
}

// awaitDisc returns ovf-env.xml, or nothing. expected is what the metadata
// service says of customData: "true", "false" or nothing.
func (c *azure) awaitDisc(ctx context.Context, expected string) ([]byte, error) {
	ovf, err := c.readDisc()
	if ovf != nil || expected == "false" {
		return ovf, nil
	}
	if expected != "true" {
		// If udev is stuck, what it has found must do.
		_ = c.host.Run(ctx, "udevadm", "settle", "--timeout=60")
		ovf, _ = c.readDisc()
		return ovf, ctx.Err()
	}
	for deadline := time.Now().Add(c.Patience); ovf == nil && time.Now().Before(deadline); ovf, err = c.readDisc() {
		if err := sleep(ctx, 2*c.Poll); err != nil {
			return nil, err
		}
	}
	if ovf != nil {
		return ovf, nil
	}
	f := fault.New(fault.ConfigUnreadable, "the machine has customData, but its provisioning disc cannot be read: %w", err)
	// In the end the report that the machine is ready matters more than the disc that it takes away.
	f.Retryable = time.Since(c.discSought) < 15*c.Patience
	return nil, f.WithHint("check that the kernel has the modules sr_mod and udf, or give the config with --config")
}

func (c *azure) readDisc() ([]byte, error) {
	const name = "ovf-env.xml"
	failure := errors.New("no optical drive has " + name)
	for _, device := range c.host.Names("/dev") {
		if !strings.HasPrefix(device, "sr") {
			continue
		}
		files, err := c.host.System.ReadVolume("/dev/"+device, name)
		if len(files[name]) > 0 {
			return files[name], nil
		}
		if err != nil {
			failure = err
		}
	}
	return nil, failure
}

// parseOVF returns the customData in ovf-env.xml.
func parseOVF(ovf []byte) ([]byte, error) {
	var env struct {
		XMLName    xml.Name `xml:"Environment"`
		CustomData string   `xml:"ProvisioningSection>LinuxProvisioningConfigurationSet>CustomData"`
	}
	if err := parseXML(ovf, &env); err != nil {
		return nil, fault.New(fault.ConfigUnreadable, "read ovf-env.xml on the provisioning disc: %w", err).WithHint("give the config with --config")
	}
	return decodeBase64("the machine's customData", env.CustomData)
}

// parseXML leaves the limit on nesting to encoding/xml, which also expands no entities of a document's own.
func parseXML(data []byte, into any) error {
	if len(data) > 1<<20 {
		return errors.New("it is larger than 1 MiB")
	}
	if xml.Unmarshal(data, into) != nil {
		// The parser's own message may quote a password.
		return errors.New("it is not the XML that Azure writes")
	}
	return nil
}
