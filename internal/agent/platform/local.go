package platform

import (
	"bytes"
	"context"
	"errors"
	"io/fs"
	"net/url"
	"strings"
	"time"

	"go.yaml.in/yaml/v4"

	"github.com/nodebake/nodebake/internal/agent/fault"
	"github.com/nodebake/nodebake/internal/agent/host"
	"github.com/nodebake/nodebake/internal/safeurl"
	"github.com/nodebake/nodebake/internal/spec/paths"
	"github.com/nodebake/nodebake/internal/yamldoc"
)

const (
	fwCfgDir  = "/sys/firmware/qemu_fw_cfg"
	fwCfgFile = fwCfgDir + "/by_name/" + paths.FwCfgName + "/raw"
)

// local is any machine outside a cloud. Its config comes from QEMU's fw_cfg or
// from a NoCloud seed: a cidata volume, or the same two files under a URL.
func local(h *host.Host, metadataURL string) Platform {
	s := &seed{host: h, url: metadataURL}
	var firmware []byte
	var firmwareRead bool
	fwCfg := func(ctx context.Context) (_ []byte, err error) {
		if !firmwareRead {
			firmware, err = readFwCfg(ctx, h)
			firmwareRead = err == nil
		}
		return firmware, err
	}
	return Platform{
		Name: "local",
		UserData: func(ctx context.Context) (UserData, error) {
			data, err := fwCfg(ctx)
			if err != nil || len(data) > 0 {
				return UserData{Data: data, Source: "fw_cfg " + paths.FwCfgName}, err
			}
			if data, err = s.read(ctx, "user-data"); len(bytes.TrimSpace(data)) == 0 {
				return UserData{Source: "the fw_cfg entry " + paths.FwCfgName + " or " + s.name("user-data")}, err
			}
			return UserData{Data: data, Source: s.name("user-data")}, err
		},
		Hostname: s.hostname,
		Facts:    s.facts,
		NetworkConfig: func(ctx context.Context) ([]byte, error) {
			// Looking for a volume waits for udev, and a URL needs the network to be up already.
			if data, err := fwCfg(ctx); err != nil || len(data) > 0 || metadataURL != "" {
				return nil, err
			}
			return s.read(ctx, "network-config")
		},
	}
}

func readFwCfg(ctx context.Context, h *host.Host) ([]byte, error) {
	if !h.Exists(fwCfgFile) {
		// udev loads the driver too, but may not have got there, or be half way
		// through. It fails where there is no such device, which is no fault.
		_ = h.Run(ctx, "modprobe", "qemu_fw_cfg")
	}
	data, err := h.ReadFile(fwCfgFile)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, fault.New(fault.ConfigUnreadable, "read the fw_cfg entry %s: %w", paths.FwCfgName, err).WithHint("run the agent as root")
	}
	return data, nil
}

// seed is a NoCloud data source.
type seed struct {
	host *host.Host
	url  string
	// volume holds the cidata volume's files, once it has been looked for.
	volume map[string][]byte
}

func (s *seed) name(file string) string {
	if s.url != "" {
		return file + " under " + safeurl.Label(s.url)
	}
	return file + " on a cidata volume"
}

// read returns one of the seed's files, or nothing if it has none such.
func (s *seed) read(ctx context.Context, file string) ([]byte, error) {
	if s.url != "" {
		address, err := url.JoinPath(s.url, file)
		if err != nil || !IsURL(address) {
			return nil, fault.New(fault.Usage, "--metadata-url is not an http or https URL")
		}
		// A metadata service is never behind a proxy.
		data, err := get(ctx, address, nil)
		if errors.Is(err, fs.ErrNotExist) {
			return nil, nil
		}
		return data, err
	}
	if s.volume == nil && s.host.Running() {
		volume, err := s.readVolume(ctx)
		if err != nil {
			return nil, fault.New(fault.ConfigUnreadable, "read the cidata volume: %w", err).WithHint("make it an ISO 9660 or FAT file system")
		}
		s.volume = volume
	}
	return s.volume[file], nil
}

func (s *seed) readVolume(ctx context.Context) (map[string][]byte, error) {
	device := s.device()
	if device == "" {
		s.awaitDevice(ctx)
		device = s.device()
	}
	if device == "" {
		return map[string][]byte{}, ctx.Err()
	}
	return s.host.System.ReadVolume(device, "user-data", "meta-data", "network-config")
}

// awaitDevice returns when the volume appears, or when udev has seen every
// device and there is none. If udev is stuck, what it has found must do.
func (s *seed) awaitDevice(ctx context.Context) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	go func() {
		defer cancel()
		for ctx.Err() == nil && s.device() == "" {
			time.Sleep(50 * time.Millisecond)
		}
	}()
	_ = s.host.Run(ctx, "udevadm", "settle", "--timeout=60")
}

func (s *seed) device() string {
	for _, device := range []string{"/dev/disk/by-label/cidata", "/dev/disk/by-label/CIDATA"} {
		if s.host.Exists(device) {
			return device
		}
	}
	return ""
}

type seedMeta struct {
	InstanceID    string `yaml:"instance-id"`
	LocalHostname string `yaml:"local-hostname"`
	// PublicKeys is text, a list, or a mapping of either.
	PublicKeys yaml.Node `yaml:"public-keys"`
}

// keyLines returns the lines of n's text and of the text directly in it, down to depth more levels.
func keyLines(n *yaml.Node, depth int) (keys []string) {
	for line := range strings.Lines(n.Value) {
		// A key has a type and data; a null, and the name of an alias, have no space.
		if line = strings.TrimSpace(line); strings.Contains(line, " ") {
			keys = append(keys, line)
		}
	}
	for i, inner := range n.Content {
		if isName := n.Kind == yaml.MappingNode && i%2 == 0; depth > 0 && !isName {
			keys = append(keys, keyLines(inner, depth-1)...)
		}
	}
	return keys
}

func (s *seed) meta(ctx context.Context) (meta seedMeta, err error) {
	data, err := s.read(ctx, "meta-data")
	if err != nil {
		return meta, err
	}
	switch doc, problem := yamldoc.Parse(data); {
	case problem == nil:
		err = doc.Root().Decode(&meta)
	case !problem.IsEmpty():
		err = errors.New(problem.String())
	}
	if err != nil {
		return seedMeta{}, fault.New(fault.BadConfig, "%s: %w", s.name("meta-data"), err).
			WithHint("write it as YAML, such as \"local-hostname: node1\"")
	}
	return meta, nil
}

func (s *seed) hostname(ctx context.Context) (string, error) {
	meta, err := s.meta(ctx)
	return meta.LocalHostname, err
}

// facts does not go looking for a volume: that waits for udev, and a machine with fw_cfg may need none.
func (s *seed) facts(ctx context.Context) (Facts, error) {
	if s.url == "" && s.volume == nil {
		return Facts{}, nil
	}
	// A fault matters only if the host name is needed, and hostname reports it then.
	meta, _ := s.meta(ctx)
	facts := Facts{InstanceID: meta.InstanceID, Hostname: meta.LocalHostname}
	if keys := keyLines(&meta.PublicKeys, 2); keys != nil {
		facts.SSHKeys = map[string][]string{"": keys}
	}
	return facts, nil
}
