package platform

import (
	"bytes"
	"context"
	"errors"
	"io/fs"
	"net/url"
	"strings"

	"go.yaml.in/yaml/v4"

	"github.com/nodebake/nodebake/internal/agent/fault"
	"github.com/nodebake/nodebake/internal/agent/host"
	"github.com/nodebake/nodebake/internal/agent/transport"
	"github.com/nodebake/nodebake/internal/safeurl"
	"github.com/nodebake/nodebake/internal/spec/paths"
	"github.com/nodebake/nodebake/internal/yamldoc"
)

const fwCfgPath = "/sys/firmware/qemu_fw_cfg/by_name/" + paths.FwCfgName + "/raw"

var seedLabels = []string{"cidata", "CIDATA"}

// Local is the name of the platform of any machine that no other claims.
const Local = "local"

var local = definition{
	Info:      Info{Name: Local},
	detect:    func(context.Context, *host.Host) bool { return true },
	newClient: newLocalClient,
}

// hasLocalSeed reports whether the machine has a config in fw_cfg or a cidata volume. If not, udev has processed every device.
func hasLocalSeed(ctx context.Context, h *host.Host) bool {
	if !h.Running() {
		return false
	}
	data, err := (&localClient{host: h}).readFwCfg(ctx)
	return err != nil || len(data) > 0 || findVolume(ctx, h, seedLabels...) != ""
}

// localClient reads QEMU's fw_cfg, or else a NoCloud seed: a cidata volume, or the same files under a URL.
type localClient struct {
	host    *host.Host
	seedURL string
	fwCfg   func(context.Context) ([]byte, error)
	// volume holds the cidata volume's files. It is nil until the volume has been looked for.
	volume map[string][]byte
}

func newLocalClient(h *host.Host, o Options) Client {
	c := &localClient{host: h, seedURL: o.MetadataURL}
	c.fwCfg = memoize(c.readFwCfg)
	return Client{
		UserData: c.userData, Hostname: c.hostname, InstanceMetadata: c.instanceMetadata, Datasource: c.datasource,
		NetworkConfig: c.networkConfig,
	}
}

func (c *localClient) userData(ctx context.Context) (UserData, error) {
	data, err := c.fwCfg(ctx)
	if err != nil || len(data) > 0 {
		return UserData{Data: data, Source: "fw_cfg " + paths.FwCfgName}, err
	}
	data, err = c.readSeed(ctx, "user-data")
	if len(bytes.TrimSpace(data)) == 0 {
		return UserData{Source: "the fw_cfg entry " + paths.FwCfgName + " or " + c.describe("user-data")}, err
	}
	return UserData{Data: data, Source: c.describe("user-data")}, err
}

// networkConfig looks only at a volume, since a URL needs the network to be up already.
// It does not look if fw_cfg has a config, since looking waits for udev.
func (c *localClient) networkConfig(ctx context.Context) (NetworkConfig, error) {
	if data, err := c.fwCfg(ctx); err != nil || len(data) > 0 || c.seedURL != "" {
		return NetworkConfig{}, err
	}
	data, err := c.readSeed(ctx, "network-config")
	return NetworkConfig{Data: data, Source: "network-config on the cidata volume"}, err
}

func (c *localClient) hostname(ctx context.Context) (string, error) {
	meta, err := c.readMetaData(ctx)
	return meta.LocalHostname, err
}

// instanceMetadata does not look for a volume: that waits for udev, and a machine with fw_cfg may not need one.
func (c *localClient) instanceMetadata(ctx context.Context) (InstanceMetadata, error) {
	if c.seedURL == "" && c.volume == nil {
		return InstanceMetadata{}, nil
	}
	// An error matters only if the host name is needed, and then hostname reports it.
	meta, _ := c.readMetaData(ctx)
	m := InstanceMetadata{InstanceID: meta.InstanceID, Hostname: meta.LocalHostname}
	if keys := sshKeyLines(&meta.PublicKeys, 2); keys != nil {
		m.SSHKeys = map[string][]string{"": keys}
	}
	return m, nil
}

func (c *localClient) readFwCfg(ctx context.Context) ([]byte, error) {
	if !c.host.Exists(fwCfgPath) && c.host.Text("/sys/module/qemu_fw_cfg/initstate") != "live" {
		// udev loads the driver too, but may not have finished. modprobe fails on a machine without the device.
		_ = c.host.Run(ctx, "modprobe", "qemu_fw_cfg")
	}
	data, err := c.host.ReadFile(fwCfgPath)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, fault.New(fault.ConfigUnreadable, "read the fw_cfg entry %s: %w", paths.FwCfgName, err).
			WithHint("run the agent as root")
	}
	return data, nil
}

// describe names one of the seed's files in a message.
func (c *localClient) describe(file string) string {
	if c.seedURL != "" {
		return file + " under " + safeurl.Label(c.seedURL)
	}
	return file + " on a cidata volume"
}

// readSeed returns one of the seed's files, or nothing if there is no such file.
func (c *localClient) readSeed(ctx context.Context, file string) ([]byte, error) {
	if c.seedURL != "" {
		return downloadSeedFile(ctx, c.seedURL, file)
	}
	if c.volume == nil && c.host.Running() {
		volume, err := readSeedVolume(ctx, c.host)
		if err != nil {
			return nil, fault.New(fault.ConfigUnreadable, "read the cidata volume: %w", err).
				WithHint("make it an ISO 9660 or FAT file system")
		}
		c.volume = volume
	}
	return c.volume[file], nil
}

func downloadSeedFile(ctx context.Context, seedURL, file string) ([]byte, error) {
	address, err := url.JoinPath(seedURL, file)
	if err != nil {
		return nil, fault.New(fault.Usage, "--metadata-url is not an http or https URL")
	}
	data, err := transport.Download(ctx, transport.New(nil, nil), address) // a metadata service is never behind a proxy
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	return data, err
}

func readSeedVolume(ctx context.Context, h *host.Host) (map[string][]byte, error) {
	device := findVolume(ctx, h, seedLabels...)
	if device == "" {
		return map[string][]byte{}, ctx.Err()
	}
	return h.System.ReadVolume(device, "user-data", "meta-data", "network-config")
}

// seedMetaData is the seed's file meta-data.
type seedMetaData struct {
	InstanceID    string `yaml:"instance-id"`
	LocalHostname string `yaml:"local-hostname"`
	// PublicKeys is text, a list, or a mapping of either.
	PublicKeys yaml.Node `yaml:"public-keys"`
	// all has every key, for templates.
	all map[string]any
}

func (c *localClient) readMetaData(ctx context.Context) (seedMetaData, error) {
	data, err := c.readSeed(ctx, "meta-data")
	if err != nil {
		return seedMetaData{}, err
	}
	meta, err := parseSeedMetaData(data)
	if err != nil {
		return seedMetaData{}, fault.New(fault.BadConfig, "%s: %w", c.describe("meta-data"), err).
			WithHint(`write it as YAML, such as "local-hostname: node1"`)
	}
	return meta, nil
}

func parseSeedMetaData(data []byte) (seedMetaData, error) {
	var meta seedMetaData
	doc, problem := yamldoc.Parse(data)
	if problem != nil {
		if problem.IsEmpty() {
			return meta, nil
		}
		return meta, errors.New(problem.String())
	}
	err := doc.Root().Decode(&meta)
	meta.all, _ = seedValue(doc.Root()).(map[string]any)
	return meta, err
}

// sshKeyLines returns the keys in a node's text, and in that of its values down to depth more levels.
func sshKeyLines(n *yaml.Node, depth int) []string {
	var keys []string
	for line := range strings.Lines(n.Value) {
		// A key has a space between its type and its data. A null and an alias's name have none.
		if key := strings.TrimSpace(line); strings.Contains(key, " ") {
			keys = append(keys, key)
		}
	}
	if depth == 0 {
		return keys
	}
	for i, child := range n.Content {
		if isMappingKey := n.Kind == yaml.MappingNode && i%2 == 0; !isMappingKey {
			keys = append(keys, sshKeyLines(child, depth-1)...)
		}
	}
	return keys
}
