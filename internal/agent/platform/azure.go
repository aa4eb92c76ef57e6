package platform

import (
	"cmp"
	"context"
	"encoding/json"
	"encoding/xml"
	"errors"
	"fmt"
	"net/http"
	"regexp"
	"strings"
	"time"

	"github.com/nodebake/nodebake/internal/agent/host"
	"github.com/nodebake/nodebake/internal/spec/dropin"
)

// azure speaks to Azure's instance metadata service and wire server, and reads its provisioning disc.
type azure struct {
	Options
	host       *host.Host
	imds, wire *service
	known      *azureInstance
	// discSought is when the disc was first looked for.
	discSought time.Time
}

type azureInstance struct {
	Compute struct {
		VMID, Name, ResourceID, VMScaleSetName      string
		Location, Zone, PlatformFaultDomain, VMSize string
		UserData                                    string
		OSProfile                                   struct{ AdminUsername, ComputerName string }
		PublicKeys                                  []struct{ KeyData string }
	}
	Network struct {
		Interface []struct {
			IPv4 struct {
				IPAddress []struct{ PrivateIPAddress string }
			}
		}
	}
	Extended struct {
		// HasCustomData is a Boolean, a string or absent.
		Compute struct{ HasCustomData json.RawMessage }
	}
}

func newAzure(h *host.Host, o Options) Platform {
	const wireServer = "http://168.63.129.16"
	c := &azure{
		Options: o, host: h,
		imds: newService(o, "Azure's metadata service", metadataAddress),
		wire: newService(o, "Azure's wire server", wireServer),
	}
	c.imds.retried = []int{http.StatusBadRequest, http.StatusGone}
	// Whatever the wire server says, giving up is worse: Azure restarts a machine that does not report.
	for code := 300; code < 500; code++ {
		c.wire.retried = append(c.wire.retried, code)
	}
	return Platform{
		Name: "azure", UserData: c.userData, Facts: c.facts, Hostname: c.hostname, ReportReady: c.reportReady,
		Addresses: addresses(metadataAddress, wireServer), Served: c.served,
		Clock: Clock{Device: dropin.HyperVClock},
	}
}

// instance gets all in one request, since the service allows only five a second.
func (c *azure) instance(ctx context.Context) (vm azureInstance, err error) {
	if c.known != nil {
		return *c.known, nil
	}
	err = c.imds.await(ctx, func(base string) error {
		data, _, err := c.imds.send(ctx, base, request{
			path: "/metadata/instance?api-version=2021-08-01&extended=true", header: map[string]string{"Metadata": "true"},
		})
		if err != nil {
			return err
		}
		vm = azureInstance{}
		if err := json.Unmarshal(data, &vm); err != nil {
			return fmt.Errorf("read its answer: %w", err)
		}
		if vm.Compute.VMID == "" || vm.Compute.ResourceID == "" {
			return errors.New("the machine has no ID yet")
		}
		c.known = &vm
		return nil
	})
	return vm, err
}

func (c *azure) userData(ctx context.Context) (UserData, error) {
	vm, err := c.instance(ctx)
	if err != nil {
		return UserData{}, err
	}
	data, err := c.customData(ctx, vm)
	switch {
	case err != nil:
		return UserData{}, err
	case len(data) > 0:
		if vm.Compute.UserData != "" {
			c.Log.Warn("the machine has both customData and userData; userData is ignored")
		}
		return UserData{Data: data, Source: "the machine's customData"}, nil
	case vm.Compute.UserData == "":
		return UserData{Source: "the machine's customData or userData"}, nil
	}
	return c.served(ctx)
}

// served is userData. No service has customData.
func (c *azure) served(ctx context.Context) (UserData, error) {
	vm, err := c.instance(ctx)
	if err != nil {
		return UserData{}, err
	}
	const source = "the machine's userData"
	data, err := decodeBase64(source, vm.Compute.UserData)
	return UserData{Data: data, Source: source}, err
}

// hostname is what the cloud controller manager looks a Node up by: the
// computer name in a scale set, and otherwise the machine's name.
func (c *azure) hostname(ctx context.Context) (string, error) {
	vm, err := c.instance(ctx)
	if vm.Compute.VMScaleSetName == "" && regexp.MustCompile(`^[A-Za-z0-9]([-A-Za-z0-9]{0,61}[A-Za-z0-9])?$`).MatchString(vm.Compute.Name) {
		return vm.Compute.Name, err
	}
	return cmp.Or(vm.Compute.OSProfile.ComputerName, vm.Compute.Name), err
}

func (c *azure) facts(ctx context.Context) (Facts, error) {
	vm, err := c.instance(ctx)
	if err != nil {
		return Facts{}, err
	}
	compute := vm.Compute
	// The ID is /subscriptions/S/resourceGroups/G/..., and Kubernetes has S and G in lower case.
	id := strings.Split(compute.ResourceID, "/")
	if len(id) > 4 {
		id[2], id[4] = strings.ToLower(id[2]), strings.ToLower(id[4])
	}
	facts := Facts{
		InstanceID: compute.VMID, Hostname: cmp.Or(compute.OSProfile.ComputerName, compute.Name),
		ProviderID: "azure://" + strings.Join(id, "/"),
		// Outside availability zones, the cloud controller manager takes the fault domain for the zone.
		Zone: compute.PlatformFaultDomain, Region: strings.ToLower(compute.Location), InstanceType: compute.VMSize,
	}
	if compute.Zone != "" {
		facts.Zone = facts.Region + "-" + compute.Zone
	}
	if nics := vm.Network.Interface; len(nics) > 0 && len(nics[0].IPv4.IPAddress) > 0 {
		facts.LocalIPv4 = nics[0].IPv4.IPAddress[0].PrivateIPAddress
	}
	for _, key := range compute.PublicKeys {
		facts.addKeys(compute.OSProfile.AdminUsername, key.KeyData)
	}
	return facts, nil
}

// azureGoal and azureHealth are the wire protocol's documents, of version 2012-11-30.
type azureGoal struct {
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

func (c *azure) reportReady(ctx context.Context) error {
	if c.discSought.IsZero() {
		// This run has its config from elsewhere, but the report takes the disc away from later ones.
		if _, err := c.userData(ctx); err != nil {
			c.Log.Warn("cannot keep the machine's customData", "error", err)
		}
	}
	if c.host.DryRun() {
		fmt.Fprintln(c.host.Plan, "  report to Azure that the machine is ready")
		return nil
	}
	header := map[string]string{"x-ms-version": "2012-11-30", "x-ms-agent-name": "nodebake-agent", "Content-Type": "text/xml;charset=utf-8"}
	// Each try starts from the goal state: a report on an old incarnation is refused.
	return c.wire.await(ctx, func(base string) error {
		data, _, err := c.wire.send(ctx, base, request{path: "/machine?comp=goalstate", header: header})
		if err != nil {
			return err
		}
		var goal azureGoal
		if err := parseXML(data, &goal); err != nil {
			return fmt.Errorf("read the goal state: %w", err)
		}
		if goal.Incarnation == "" || goal.Container == "" || goal.Instance == "" {
			return errors.New("the goal state is not complete yet")
		}
		report, err := xml.Marshal(azureHealth{Incarnation: goal.Incarnation, Container: goal.Container, Instance: goal.Instance, State: "Ready"})
		if err == nil {
			_, _, err = c.wire.send(ctx, base, request{
				method: http.MethodPost, path: "/machine?comp=health", header: header, body: append([]byte(xml.Header), report...),
			})
		}
		return err
	})
}
