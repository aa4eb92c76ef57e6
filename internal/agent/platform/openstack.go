package platform

import (
	"bytes"
	"context"
	"log/slog"
	"net/http"
	"net/netip"
	"slices"

	"github.com/nodebake/nodebake/internal/agent/fault"
	"github.com/nodebake/nodebake/internal/agent/host"
)

// The files that a config drive and the metadata service both have.
const (
	openStackMetaData    = "openstack/latest/meta_data.json"
	openStackUserData    = "openstack/latest/user_data"
	openStackNetworkData = "openstack/latest/network_data.json"
)

// neutronAddress6 is the metadata service on a network without IPv4.
var neutronAddress6 = netip.MustParseAddr("fe80::a9fe:a9fe")

// novaNames are what Nova and the clouds that are built on it write as the product name or the asset tag.
var novaNames = []string{"OpenStack Nova", "OpenStack Compute", "HUAWEICLOUD", "OpenTelekomCloud", "SAP CCloud VM", "Samsung Cloud Platform"}

// openStack is Nova, and whatever else writes its config drive: Ironic, Metal3 and KubeVirt.
var openStack = definition{
	Info:   Info{Name: "openstack", MetadataAddresses: []netip.Addr{linkLocalAddress, neutronAddress6}},
	probed: true,
	detect: func(ctx context.Context, h *host.Host) bool {
		// A seed that the owner has attached comes first, as in cloud-init.
		if hasLocalSeed(ctx, h) {
			return false
		}
		device, err := findConfigDrive(ctx, h)
		return device != "" || err != nil || hasNovaDMI(h) // reading the drive reports the error
	},
	newClient: newOpenStackClient,
}

func hasNovaDMI(h *host.Host) bool {
	return slices.Contains(novaNames, dmi(h, "product_name")) || slices.Contains(novaNames, dmi(h, "chassis_asset_tag"))
}

// openStackClient reads the config drive if there is one, and otherwise the metadata service.
type openStackClient struct {
	host    *host.Host
	log     *slog.Logger
	service *service
	// serviceOnly is set if the service's URL was given.
	serviceOnly bool
	device      string
	load        func(context.Context) (openStackInstance, error)
}

// openStackInstance is all that the drive or the service says.
type openStackInstance struct {
	openStackMeta
	userData, networkData []byte
	fromDrive             bool
	// where follows a file's name in a message.
	where string
}

func newOpenStackClient(h *host.Host, o Options) Client {
	c := &openStackClient{host: h, log: o.Log, service: newService(o, "OpenStack's metadata service", linkLocalAddress, neutronAddress6.WithZone("eth0"))}
	// Neutron does not know a new port at once.
	c.service.alsoRetryable = func(code int) bool { return code == http.StatusNotFound }
	c.serviceOnly = o.MetadataURL != ""
	c.load = memoize(c.readInstance)
	return Client{
		UserData: c.userData, Hostname: c.hostname, InstanceMetadata: c.instanceMetadata, Datasource: c.datasource,
		NetworkConfig: c.networkConfig, ExposedData: c.exposedData, Ping: c.service.ping,
		Offline: func(ctx context.Context) bool {
			if o.Previous != "" {
				return true
			}
			device, err := c.drive(ctx)
			return device != "" || err != nil // the next step reports the error
		},
	}
}

// drive returns the config drive's device, or "". It looks until it has found one, which may appear while the service is awaited.
func (c *openStackClient) drive(ctx context.Context) (_ string, err error) {
	if !c.serviceOnly && c.device == "" {
		c.host.AwaitColdplug(ctx)
		c.device, err = findConfigDrive(ctx, c.host)
	}
	return c.device, err
}

func (c *openStackClient) readInstance(ctx context.Context) (openStackInstance, error) {
	device, err := c.drive(ctx)
	if err != nil {
		return openStackInstance{}, err
	}
	var files map[string][]byte
	where := " on the config drive " + device
	if device != "" {
		files, err = readConfigDrive(c.host, device)
	} else {
		where = " of the metadata service"
		files, err = c.download(ctx)
	}
	if err != nil {
		return openStackInstance{}, err
	}
	meta, err := parseOpenStackMeta(files[openStackMetaData])
	if err != nil {
		return openStackInstance{}, fault.New(fault.BadConfig, "meta_data.json%s: %w", where, err).
			WithHint(`write it as a JSON object, such as {"uuid": "1", "hostname": "node1"}`)
	}
	meta.isNova = meta.isNova || hasNovaDMI(c.host)
	i := openStackInstance{
		openStackMeta: meta, userData: files[openStackUserData], networkData: files[openStackNetworkData], fromDrive: device != "", where: where,
	}
	if meta.has("files") {
		c.log.Warn("the files that OpenStack injects are not written; put them in the user data")
	}
	if meta.has("network_config") && i.networkData == nil {
		c.log.Warn("the network configuration in the format of /etc/network/interfaces is ignored; give network_data.json, or a cidata volume")
	}
	return i, nil
}

// download asks for the metadata first. Only once that is there does a 404 mean that the instance has no such file.
func (c *openStackClient) download(ctx context.Context) (map[string][]byte, error) {
	files := map[string][]byte{}
	for _, name := range []string{openStackMetaData, openStackUserData, openStackNetworkData} {
		data, err := query(ctx, c.service, func(baseURL string) ([]byte, error) {
			data, _, err := c.service.send(ctx, baseURL, request{path: "/" + name})
			if name != openStackMetaData && hasStatus(err, http.StatusNotFound) {
				return nil, nil
			}
			return data, err
		})
		if err != nil {
			return nil, err
		}
		files[name] = data
	}
	return files, nil
}

func (c *openStackClient) userData(ctx context.Context) (UserData, error) {
	i, err := c.load(ctx)
	if len(bytes.TrimSpace(i.userData)) == 0 {
		i.userData = nil
	}
	return UserData{Data: i.userData, Source: "user_data" + i.where}, err
}

func (c *openStackClient) networkConfig(ctx context.Context) (NetworkConfig, error) {
	i, err := c.load(ctx)
	return NetworkConfig{Data: i.networkData, Source: "network_data.json" + i.where, Complete: true, OpenStack: true}, err
}

// exposedData counts a drive of Nova's too, since Nova serves the same over HTTP. Metal3 and KubeVirt have no such service.
func (c *openStackClient) exposedData(ctx context.Context) (UserData, error) {
	i, err := c.load(ctx)
	if err != nil {
		return UserData{}, err
	}
	if i.fromDrive && !i.isNova {
		return UserData{}, nil
	}
	exposed, err := c.userData(ctx)
	exposed.Attributes = i.properties()
	return exposed, err
}

func (c *openStackClient) hostname(ctx context.Context) (string, error) {
	i, err := c.load(ctx)
	return i.nodeName(), err
}

func (c *openStackClient) instanceMetadata(ctx context.Context) (InstanceMetadata, error) {
	i, err := c.load(ctx)
	return i.instanceMetadata(), err
}

func (c *openStackClient) datasource(ctx context.Context, _ InstanceMetadata) (Datasource, error) {
	i, err := c.load(ctx)
	ds := Datasource{Name: "openstack", MetaData: i.all, SSHKeys: i.sshKeys(), Region: i.text("region")}
	if network, _ := decodeJSON(i.networkData); network != nil { // configuring the network has reported any error
		ds.NetworkJSON = network
	}
	if i.fromDrive {
		ds.CloudName, ds.CloudID = "configdrive", "configdrive"
	}
	return ds, err
}
