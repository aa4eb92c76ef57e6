package network

import (
	"cmp"
	"context"
	"crypto/rand"
	"crypto/sha256"
	"fmt"
	"strconv"
	"strings"

	"github.com/nodebake/nodebake/internal/agent/host"
	"github.com/nodebake/nodebake/internal/lazyregexp"
	"github.com/nodebake/nodebake/internal/spec/paths"
	"github.com/nodebake/nodebake/manifests"
)

const (
	hostnameFile = "/etc/hostname"
	// bootHostnameFile holds the name that the user's early scripts found.
	bootHostnameFile = paths.StateDir + "/cloud-config/boot-hostname"
)

// Naming is what a cloud-config says about the machine's name, besides giving it.
type Naming struct {
	// Short and FQDN, either of which may be "", are for /etc/hosts.
	Short, FQDN string
	// CutPlatformName takes only the first label of the platform's name.
	CutPlatformName bool
	// Preserve keeps a name that the machine has already.
	Preserve bool
	// FromFile says that the user data writes /etc/hostname, which then comes before the platform's name.
	FromFile bool
	Hosts    HostsMode
}

// HostnameRequest lists the sources of a host name, in the order of preference.
type HostnameRequest struct {
	// Node is the config's: its host name comes first, and then its name.
	Node   manifests.Node
	Naming Naming
	// PreferCurrent puts the name that the machine has now next.
	PreferCurrent bool
	// Platform returns the platform's name for the machine, or "".
	Platform func(context.Context) (string, error)
	// NIC is passed to FallbackHostname.
	NIC host.Interface
	// OnlyIfConfigured leaves the machine's name as it is unless the config gives one. The chosen name is still returned.
	OnlyIfConfigured bool
}

// SetBootHostname gives the machine the platform's name before the user's early scripts run, as cloud-init does.
// SetHostname can then tell whether they have chosen another.
func SetBootHostname(ctx context.Context, h *host.Host, req HostnameRequest) error {
	if h.Exists(bootHostnameFile) || req.Naming.Preserve && CurrentHostname(h) != "" {
		return nil
	}
	name, err := req.platformName(ctx)
	if err != nil {
		return err
	}
	if name != "" {
		if err := applyHostname(h, name); err != nil {
			return err
		}
	}
	if !h.Live() {
		return nil
	}
	return h.WriteFile(bootHostnameFile, []byte(cmp.Or(name, CurrentHostname(h))+"\n"), 0o644)
}

// SetHostname chooses the machine's name, and sets it permanently.
func SetHostname(ctx context.Context, h *host.Host, req HostnameRequest) (string, error) {
	name := cmp.Or(NormalizeHostname(req.Node.Hostname), NormalizeHostname(req.Node.Name))
	configured := name != ""
	switch {
	case configured:
	case req.PreferCurrent, req.Naming.FromFile:
		name = CurrentHostname(h)
	case req.Naming.Preserve:
		name = cmp.Or(nameFromScripts(h), kernelHostname(h), CurrentHostname(h))
	default:
		name = nameFromScripts(h)
	}
	if name == "" {
		offered, err := req.platformName(ctx)
		if err != nil {
			return "", err
		}
		name = cmp.Or(offered, req.Naming.Short, FallbackHostname(h, req.NIC))
	}
	if req.OnlyIfConfigured && !configured {
		return name, nil
	}
	if err := req.updateHosts(ctx, h, name); err != nil {
		return "", err
	}
	return name, applyHostname(h, name)
}

func (req HostnameRequest) platformName(ctx context.Context) (string, error) {
	name, err := req.Platform(ctx)
	if req.Naming.CutPlatformName {
		name = FirstLabel(name)
	}
	return NormalizeHostname(name), err
}

func applyHostname(h *host.Host, name string) error {
	if err := h.WriteFile(hostnameFile, []byte(name+"\n"), 0o644); err != nil {
		return err
	}
	return h.SetHostname(name)
}

// nameFromScripts returns the name that the machine has been given since SetBootHostname, or "".
func nameFromScripts(h *host.Host) string {
	if !h.Exists(bootHostnameFile) {
		return ""
	}
	for _, name := range []string{kernelHostname(h), CurrentHostname(h)} {
		if name != "" && name != h.Text(bootHostnameFile) {
			return name
		}
	}
	return ""
}

func kernelHostname(h *host.Host) string {
	return NormalizeHostname(h.Text("/proc/sys/kernel/hostname"))
}

// FirstLabel returns a name up to its first dot.
func FirstLabel(name string) string {
	label, _, _ := strings.Cut(name, ".")
	return label
}

// CurrentHostname returns the name in /etc/hostname, or "" if that is not usable.
func CurrentHostname(h *host.Host) string { return NormalizeHostname(h.Text(hostnameFile)) }

// FallbackHostname names a machine that neither the config nor the platform names. nic has the node's address.
func FallbackHostname(h *host.Host, nic host.Interface) string {
	// A name that an earlier run chose comes first: kubelet may have a certificate for it.
	if name := CurrentHostname(h); name != "" {
		return name
	}
	// This reads the DHCP lease and not the kernel's name, which networkd can set only through polkit.
	if name := NormalizeHostname(networkdValue(h, "leases/"+strconv.Itoa(nic.Index), "HOSTNAME")); name != "" {
		return name
	}
	id := h.Text("/etc/machine-id")
	if id == "" || id == "uninitialized" {
		id = rand.Text()
	}
	// machine-id(5) asks that the ID itself not be shown to the network.
	sum := sha256.Sum256([]byte("nodebake host name " + id))
	return fmt.Sprintf("node-%x", sum[:6])
}

const dnsLabel = `[a-z0-9]([-a-z0-9]*[a-z0-9])?`

var dnsName = lazyregexp.New(`^` + dnsLabel + `(\.` + dnsLabel + `)*$`)

// NormalizeFQDN returns a DNS name of any length in lower case, or "" if it is none.
func NormalizeFQDN(name string) string {
	name = strings.TrimSuffix(strings.ToLower(name), ".")
	if FirstLabel(name) == "localhost" || !dnsName.MatchString(name) {
		return ""
	}
	return name
}

// NormalizeHostname returns name in a form that both the kernel and Kubernetes accept, or "".
func NormalizeHostname(name string) string {
	const maxLength = 63 // it becomes the value of the label kubernetes.io/hostname
	name = strings.TrimSuffix(strings.ToLower(name), ".")
	if len(name) > maxLength {
		name = FirstLabel(name)
	}
	if len(name) > maxLength {
		return ""
	}
	return NormalizeFQDN(name)
}
