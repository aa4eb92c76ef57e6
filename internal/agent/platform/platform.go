// Package platform finds out where the machine runs, and asks that place for
// the node config and the facts about the machine.
package platform

import (
	"context"
	"log/slog"
	"net/netip"
	"net/url"
	"strings"
	"time"

	"github.com/nodebake/nodebake/internal/agent/fault"
	"github.com/nodebake/nodebake/internal/agent/host"
)

// Platform is a place where machines run.
type Platform struct {
	Name string
	// UserData returns what the machine was launched with. Without any, its Data is empty.
	UserData func(context.Context) (UserData, error)
	// Hostname returns the platform's name for the machine, or "".
	Hostname func(context.Context) (string, error)
	// NetworkConfig, if set, returns a NoCloud seed's network-config, or nothing.
	NetworkConfig func(context.Context) ([]byte, error)
	// Facts returns what else is known. Call it after UserData.
	Facts func(context.Context) (Facts, error)
	// ReportReady, if set, tells the platform that the machine has booted.
	ReportReady func(context.Context) error
	// Forwarded, if set, returns the addresses that load balancers send to the
	// machine. After a call that succeeded, it first waits up to a minute for a change.
	Forwarded func(context.Context) ([]netip.Prefix, error)
	Clock     Clock
	// Addresses are those of the metadata services, and Served, which is set with them,
	// returns all of the owner's data that whoever reaches them can read.
	Addresses []netip.Addr
	Served    func(context.Context) (UserData, error)
}

// UserData is a node config that is not parsed yet.
type UserData struct {
	Data []byte
	// Source says where Data came from or, if it is empty, where it was looked for.
	Source string
	// Attributes are GCE's kube-env, kubelet-config, kube-master-certs and their like, by name.
	Attributes map[string][]byte
}

// Facts are what a platform knows about a machine. Any may be empty.
type Facts struct {
	InstanceID string `json:"instanceID,omitempty"`
	// Hostname is as the platform gives it, which may be too long for a host name.
	Hostname     string `json:"hostname,omitempty"`
	LocalIPv4    string `json:"localIPv4,omitempty"`
	ProviderID   string `json:"providerID,omitempty"`
	Zone         string `json:"zone,omitempty"`
	Region       string `json:"region,omitempty"`
	InstanceType string `json:"instanceType,omitempty"`
	// SSHKeys are lines for authorized_keys, by user. "" stands for the default user.
	SSHKeys map[string][]string `json:"-"`
}

// Clock is a platform's time source.
type Clock struct {
	// Server is an NTP server, and Server6 its address for a machine without IPv4.
	Server, Server6 string
	// Device is a PTP clock that the hypervisor offers.
	Device string
}

// Options say which platform to use, and how.
type Options struct {
	// Name is the platform's. Without it DMI decides.
	Name string
	// MetadataURL, if set, stands for all of the platform's services.
	MetadataURL string
	// Poll is the time between looks at something that is awaited, and
	// Patience how long that goes on before a passing fault is returned.
	Poll, Patience time.Duration
	Log            *slog.Logger
}

// New returns a platform, and contacts nothing.
func New(h *host.Host, o Options) (Platform, error) {
	if o.MetadataURL != "" {
		if u, err := url.Parse(o.MetadataURL); err != nil || !IsURL(o.MetadataURL) || u.Host == "" {
			return Platform{}, fault.New(fault.Usage, "--metadata-url is not an http or https URL").WithHint("give one such as http://127.0.0.1:8080")
		}
	}
	if o.Name == "" {
		o.Name = detect(h)
	}
	var cloud func(*host.Host, Options) Platform
	switch o.Name {
	case "local":
		return local(h, o.MetadataURL), nil
	case "aws":
		cloud = newAWS
	case "azure":
		cloud = newAzure
	case "gce":
		cloud = newGCE
	default:
		return Platform{}, fault.New(fault.Usage, "--platform %s: there is no such platform", o.Name).WithHint("use aws, azure, gce or local")
	}
	// The usual address would answer for the machine that holds the folder.
	if o.MetadataURL == "" && (h.Root != "/" || !h.Running()) {
		return Platform{}, fault.New(fault.Platform, "a folder has no metadata service of %s", o.Name).
			WithHint("with --root, give --metadata-url or use --platform local")
	}
	return cloud(h, o), nil
}

// addresses returns where services are on a real machine, whatever Options.MetadataURL says.
func addresses(urls ...string) (all []netip.Addr) {
	for _, u := range urls {
		all = append(all, netip.MustParseAddr(strings.Trim(strings.TrimPrefix(u, "http://"), "[]")))
	}
	return all
}

// Cloud reports whether the platform has a metadata service of its own.
func (p Platform) Cloud() bool { return p.Name != "local" }

// detect reads only DMI. It never probes for a metadata service.
func detect(h *host.Host) string {
	// Azure's chassis asset tag, which tells it from any other Hyper-V.
	const azureTag = "7783-7084-3265-9085-8269-3286-77"
	dmi := func(field string) string { return h.Text("/sys/class/dmi/id/" + field) }
	switch {
	// EC2's Xen machines name Amazon only in their BIOS version.
	case dmi("sys_vendor") == "Amazon EC2", strings.HasSuffix(dmi("bios_version"), ".amazon"):
		return "aws"
	case dmi("product_name") == "Google Compute Engine":
		return "gce"
	case dmi("chassis_asset_tag") == azureTag:
		return "azure"
	}
	return "local"
}
