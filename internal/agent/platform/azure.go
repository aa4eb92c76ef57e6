package platform

import (
	"cmp"
	"context"
	"encoding/json"
	"encoding/xml"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"strings"
	"time"

	"github.com/nodebake/nodebake/internal/agent/fault"
	"github.com/nodebake/nodebake/internal/agent/host"
	"github.com/nodebake/nodebake/internal/lazyregexp"
	"github.com/nodebake/nodebake/internal/retry"
	"github.com/nodebake/nodebake/internal/spec/dropin"
	"github.com/nodebake/nodebake/internal/spec/paths"
)

const (
	// azureAssetTag is the chassis asset tag that distinguishes Azure from any other Hyper-V host.
	azureAssetTag = "7783-7084-3265-9085-8269-3286-77"
	// savedCustomDataPath has a copy of customData, since Azure removes the provisioning disc once the machine reports ready.
	savedCustomDataPath = paths.StateDir + "/azure-custom-data.json"
)

var (
	azureHeader     = map[string]string{"Metadata": "true"}
	azureWireServer = netip.MustParseAddr("168.63.129.16")
	// azureResourceDisk matches the sysfs path of the SCSI temporary disk: on its own controller
	// in generation 1, and at LUN 1 of the OS disk's controller in generation 2.
	azureResourceDisk = lazyregexp.New(
		`/(00000000-0001-[^/]+/.*|f8b3781a-1e82-4818-a1c3-63d806ec15bb/[^/]+/[^/]+/\d+:\d+:\d+:1)/block/sd[a-z]+$`)
	dnsLabel = lazyregexp.New(`^[A-Za-z0-9]([-A-Za-z0-9]{0,61}[A-Za-z0-9])?$`)
)

var azure = definition{
	Info: Info{
		Name:              "azure",
		Clock:             Clock{Device: dropin.HyperVClock},
		MetadataAddresses: []netip.Addr{linkLocalAddress, azureWireServer},
		PrimaryNICOnly:    true,
		isEphemeral: func(d Disk) bool {
			return d.Model == "Microsoft NVMe Direct Disk" || d.Model == "Microsoft NVMe Direct Disk v2" ||
				azureResourceDisk.MatchString(d.SysPath)
		},
		preformatted: func(d Disk) (Filesystem, bool) {
			return Filesystem{Type: "ntfs", Label: "Temporary Storage"}, azureResourceDisk.MatchString(d.SysPath)
		},
	},
	detect:    func(_ context.Context, h *host.Host) bool { return dmi(h, "chassis_asset_tag") == azureAssetTag },
	newClient: newAzureClient,
}

// azureClient uses Azure's instance metadata service and wire server, and reads the provisioning disc.
type azureClient struct {
	Options
	host       *host.Host
	imds, wire *service
	vm         func(context.Context) (azureVM, error)
	// firstDiscSearch is when customData was first looked for, or zero.
	firstDiscSearch time.Time
}

func newAzureClient(h *host.Host, o Options) Client {
	c := &azureClient{
		Options: o,
		host:    h,
		imds:    newService(o, "Azure's metadata service", linkLocalAddress),
		wire:    newService(o, "Azure's wire server", azureWireServer),
	}
	c.imds.alsoRetryable = func(code int) bool { return code == http.StatusBadRequest || code == http.StatusGone }
	// Azure restarts a machine that does not report ready, so no status is worth giving up for.
	c.wire.alsoRetryable = func(int) bool { return true }
	c.vm = memoize(c.fetchVM)
	return Client{
		UserData: c.userData, Hostname: c.hostname, InstanceMetadata: c.instanceMetadata,
		ReportReady: c.reportReady, ExposedData: c.exposedData, Ping: c.imds.ping, PrimaryMAC: c.primaryMAC,
		AzureToken: c.token, AzureCloud: c.cloud, Datasource: c.datasource,
	}
}

// azureVM is the metadata service's description of the machine.
type azureVM struct {
	Compute struct {
		VMID, Name, ResourceID, VMScaleSetName      string
		Location, Zone, PlatformFaultDomain, VMSize string
		UserData, AzEnvironment                     string
		OSProfile                                   struct{ AdminUsername, ComputerName string }
		PublicKeys                                  []struct{ KeyData string }
	}
	Network struct {
		Interface []struct {
			MACAddress string
			IPv4       struct {
				IPAddress []struct{ PrivateIPAddress string }
			}
		}
	}
	Extended struct {
		// HasCustomData is a Boolean, a string or absent.
		Compute struct{ HasCustomData json.RawMessage }
	}
	// document is the whole response.
	document []byte
}

// fetchVM gets everything in one request, since the service allows only five a second.
func (c *azureClient) fetchVM(ctx context.Context) (azureVM, error) {
	r := request{path: "/metadata/instance?api-version=2021-08-01&extended=true", header: azureHeader}
	return query(ctx, c.imds, func(baseURL string) (azureVM, error) {
		data, _, err := c.imds.send(ctx, baseURL, r)
		if err != nil {
			return azureVM{}, err
		}
		vm := azureVM{document: data}
		if err := json.Unmarshal(data, &vm); err != nil {
			return azureVM{}, fmt.Errorf("parse its response: %w", err)
		}
		if vm.Compute.VMID == "" || vm.Compute.ResourceID == "" {
			return azureVM{}, errors.New("the machine has no ID yet")
		}
		return vm, nil
	})
}

// userData prefers customData to userData.
func (c *azureClient) userData(ctx context.Context) (UserData, error) {
	vm, err := c.vm(ctx)
	if err != nil {
		return UserData{}, err
	}
	customData, err := c.customData(ctx, vm)
	if err != nil {
		return UserData{}, err
	}
	if len(customData) > 0 {
		if vm.Compute.UserData != "" {
			c.Log.Warn("the machine has both customData and userData; userData is ignored")
		}
		return UserData{Data: customData, Source: "the machine's customData"}, nil
	}
	if vm.Compute.UserData == "" {
		return UserData{Source: "the machine's customData or userData"}, nil
	}
	return c.exposedData(ctx)
}

// exposedData returns userData. customData is only on the disc.
func (c *azureClient) exposedData(ctx context.Context) (UserData, error) {
	vm, err := c.vm(ctx)
	if err != nil {
		return UserData{}, err
	}
	const source = "the machine's userData"
	data, err := decodeBase64(source, vm.Compute.UserData)
	return UserData{Data: data, Source: source}, err
}

// hostname returns the name by which the cloud controller manager looks up a Node:
// the computer name in a scale set, and otherwise the machine's name.
func (c *azureClient) hostname(ctx context.Context) (string, error) {
	vm, err := c.vm(ctx)
	if err != nil {
		return "", err
	}
	if vm.Compute.VMScaleSetName == "" && dnsLabel.MatchString(vm.Compute.Name) {
		return vm.Compute.Name, nil
	}
	return cmp.Or(vm.Compute.OSProfile.ComputerName, vm.Compute.Name), nil
}

func (c *azureClient) cloud(ctx context.Context) (string, error) {
	vm, err := c.vm(ctx)
	return vm.Compute.AzEnvironment, err
}

// primaryMAC takes the first interface. Azure does not promise the order; see Info.PrimaryNICOnly.
func (c *azureClient) primaryMAC(ctx context.Context) (net.HardwareAddr, error) {
	vm, err := c.vm(ctx)
	if err != nil || len(vm.Network.Interface) == 0 {
		return nil, err
	}
	return parseMAC(vm.Network.Interface[0].MACAddress), nil
}

func (c *azureClient) instanceMetadata(ctx context.Context) (InstanceMetadata, error) {
	vm, err := c.vm(ctx)
	if err != nil {
		return InstanceMetadata{}, err
	}
	compute := vm.Compute
	// The ID is /subscriptions/S/resourceGroups/G/..., and Kubernetes has S and G in lower case.
	id := strings.Split(compute.ResourceID, "/")
	if len(id) > 4 {
		id[2], id[4] = strings.ToLower(id[2]), strings.ToLower(id[4])
	}
	m := InstanceMetadata{
		InstanceID:   compute.VMID,
		Hostname:     cmp.Or(compute.OSProfile.ComputerName, compute.Name),
		ProviderID:   "azure://" + strings.Join(id, "/"),
		Region:       strings.ToLower(compute.Location),
		InstanceType: compute.VMSize,
		// Outside availability zones, the cloud controller manager uses the fault domain as the zone.
		Zone: compute.PlatformFaultDomain,
	}
	if compute.Zone != "" {
		m.Zone = m.Region + "-" + compute.Zone
	}
	if nics := vm.Network.Interface; len(nics) > 0 && len(nics[0].IPv4.IPAddress) > 0 {
		m.LocalIPv4 = nics[0].IPv4.IPAddress[0].PrivateIPAddress
	}
	for _, key := range compute.PublicKeys {
		m.addSSHKeys(compute.OSProfile.AdminUsername, key.KeyData)
	}
	return m, nil
}

func (c *azureClient) datasource(ctx context.Context, m InstanceMetadata) (Datasource, error) {
	vm, err := c.vm(ctx)
	if err != nil {
		return Datasource{}, err
	}
	imds, err := decodeJSON(vm.document)
	keys := m.SSHKeys[vm.Compute.OSProfile.AdminUsername]
	ds := Datasource{Name: "azure", SSHKeys: keys, MetaData: map[string]any{"imds": imds, "public-keys": keys}}
	if strings.HasPrefix(m.Region, "china") {
		ds.CloudID = "azure-china"
	}
	return ds, err
}

// azureGoalState and azureHealth are documents of the wire protocol, version 2012-11-30.
type azureGoalState struct {
	Incarnation string `xml:"Incarnation"`
	Container   string `xml:"Container>ContainerId"`
	Instance    string `xml:"Container>RoleInstanceList>RoleInstance>InstanceId"`
}

type azureHealth struct {
	XMLName     xml.Name `xml:"Health"`
	Incarnation string   `xml:"GoalStateIncarnation"`
	Container   string   `xml:"Container>ContainerId"`
	Instance    string   `xml:"Container>RoleInstanceList>Role>InstanceId"`
	State       string   `xml:"Container>RoleInstanceList>Role>Health>State"`
}

func (c *azureClient) reportReady(ctx context.Context) error {
	if c.firstDiscSearch.IsZero() {
		// This run has its config from elsewhere, but after the report a later run could no longer read the disc.
		if _, err := c.userData(ctx); err != nil {
			c.Log.Warn("cannot save the machine's customData", "error", err)
		}
	}
	if c.host.Planned("report to Azure that the machine is ready") {
		return nil
	}
	_, err := query(ctx, c.wire, func(baseURL string) (struct{}, error) { return struct{}{}, c.sendHealth(ctx, baseURL) })
	return err
}

// sendHealth reads the goal state each time, since a report on an old incarnation is refused.
func (c *azureClient) sendHealth(ctx context.Context, baseURL string) error {
	header := map[string]string{
		"x-ms-version": "2012-11-30", "x-ms-agent-name": "nodebake-agent", "Content-Type": "text/xml;charset=utf-8",
	}
	data, _, err := c.wire.send(ctx, baseURL, request{path: "/machine?comp=goalstate", header: header})
	if err != nil {
		return err
	}
	var goal azureGoalState
	if err := parseAzureXML(data, &goal); err != nil {
		return fmt.Errorf("parse the goal state: %w", err)
	}
	if goal.Incarnation == "" || goal.Container == "" || goal.Instance == "" {
		return errors.New("the goal state is not complete yet")
	}
	health, err := xml.Marshal(azureHealth{
		Incarnation: goal.Incarnation, Container: goal.Container, Instance: goal.Instance, State: "Ready",
	})
	if err != nil {
		return err
	}
	_, _, err = c.wire.send(ctx, baseURL, request{
		method: http.MethodPost, path: "/machine?comp=health", header: header, body: append([]byte(xml.Header), health...),
	})
	return err
}

type savedCustomData struct {
	// VMID keeps a machine that was made from this one's disk from using the copy.
	VMID string `json:"vmID"`
	Data []byte `json:"data"`
}

// customData returns the saved copy, or else reads the provisioning disc and saves one.
func (c *azureClient) customData(ctx context.Context, vm azureVM) ([]byte, error) {
	if c.firstDiscSearch.IsZero() {
		c.firstDiscSearch = time.Now()
	}
	var saved savedCustomData
	if json.Unmarshal([]byte(c.host.Text(savedCustomDataPath)), &saved) == nil && saved.VMID == vm.Compute.VMID {
		return saved.Data, nil
	}
	if !c.host.Running() {
		return nil, nil
	}
	ovf, err := c.findOVF(ctx, vm)
	if err != nil || ovf == nil {
		return nil, err
	}
	data, err := parseOVF(ovf)
	if err != nil {
		return nil, err
	}
	// Only customData is saved: the file may also have the administrator's password.
	encoded, err := json.Marshal(savedCustomData{VMID: vm.Compute.VMID, Data: data})
	if err != nil {
		return nil, err
	}
	if err := c.host.WriteFile(savedCustomDataPath, encoded, 0o600); err != nil {
		return nil, fault.Retryable(fault.Other, "save a copy of customData: %w", err).WithHint("check that the disk is not full")
	}
	return data, nil
}

// ReplaceSavedUserData replaces the copy of the user data that a platform has left on the disk, if there is one.
func ReplaceSavedUserData(h *host.Host, data []byte) error {
	if err := replaceSavedGuestInfo(h, data); err != nil {
		return err
	}
	var saved savedCustomData
	if json.Unmarshal([]byte(h.Text(savedCustomDataPath)), &saved) != nil {
		return h.RemoveAll(savedCustomDataPath)
	}
	saved.Data = data
	return h.WriteJSON(savedCustomDataPath, saved, 0o600)
}

// findOVF returns ovf-env.xml, or nil. How long it waits for the disc depends on whether the machine has customData.
func (c *azureClient) findOVF(ctx context.Context, vm azureVM) ([]byte, error) {
	if ovf, _ := readOVF(c.host); ovf != nil {
		return ovf, nil
	}
	switch strings.ToLower(strings.Trim(string(vm.Extended.Compute.HasCustomData), `"`)) {
	case "false":
		return nil, nil
	case "true":
		return c.waitForOVF(ctx)
	}
	c.host.SettleUdev(ctx)
	if ovf, _ := readOVF(c.host); ovf != nil {
		return ovf, nil
	}
	return nil, ctx.Err()
}

func (c *azureClient) waitForOVF(ctx context.Context) ([]byte, error) {
	var ovf []byte
	var readErr error
	found, err := retry.Poll(ctx, retry.Every(2*c.Poll), c.Timeout, func() (bool, error) {
		ovf, readErr = readOVF(c.host)
		return readErr == nil, nil
	})
	if err != nil || found {
		return ovf, err
	}
	failure := fault.New(fault.ConfigUnreadable, "the machine has customData, but its provisioning disc cannot be read: %w", readErr)
	// Give up eventually: reporting ready matters more than the disc, even though the report removes it.
	failure.Retryable = time.Since(c.firstDiscSearch) < 15*c.Timeout
	return nil, failure.WithHint("check that the kernel has the modules sr_mod and udf, or give the config with --config")
}

// readOVF reads ovf-env.xml from the first optical drive that has it.
func readOVF(h *host.Host) ([]byte, error) {
	const name = "ovf-env.xml"
	lastErr := errors.New("no optical drive has " + name)
	for _, device := range h.Names("/dev") {
		if !strings.HasPrefix(device, "sr") {
			continue
		}
		files, err := h.System.ReadVolume("/dev/"+device, name)
		if len(files[name]) > 0 {
			return files[name], nil
		}
		lastErr = cmp.Or(err, lastErr)
	}
	return nil, lastErr
}

// parseOVF returns the customData in ovf-env.xml.
func parseOVF(ovf []byte) ([]byte, error) {
	var env struct {
		XMLName    xml.Name `xml:"Environment"`
		CustomData string   `xml:"ProvisioningSection>LinuxProvisioningConfigurationSet>CustomData"`
	}
	if err := parseAzureXML(ovf, &env); err != nil {
		return nil, fault.New(fault.ConfigUnreadable, "read ovf-env.xml on the provisioning disc: %w", err).
			WithHint("give the config with --config")
	}
	return decodeBase64("the machine's customData", env.CustomData)
}

// parseAzureXML limits only the size: encoding/xml limits nesting itself, and does not expand a document's entities.
func parseAzureXML(data []byte, into any) error {
	if len(data) > 1<<20 {
		return errors.New("it is larger than 1 MiB")
	}
	if xml.Unmarshal(data, into) != nil {
		// The parser's own message may quote a password.
		return errors.New("it is not the XML that Azure writes")
	}
	return nil
}
