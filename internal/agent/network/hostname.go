package network

import (
	"cmp"
	"context"
	"crypto/rand"
	"crypto/sha256"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/nodebake/nodebake/internal/agent/host"
	"github.com/nodebake/nodebake/manifests"
)

const (
	hostnameFile = "/etc/hostname"
	hostsFile    = "/etc/hosts"
)

// HostnameRequest lists the sources of a host name, in the order of preference.
type HostnameRequest struct {
	// Node is the config's: its host name comes first, and then its name.
	Node manifests.Node
	// PreferCurrent puts the name that the machine has now next.
	PreferCurrent bool
	// Platform returns the platform's name for the machine, or "".
	Platform func(context.Context) (string, error)
	// NIC is passed to FallbackHostname.
	NIC host.Interface
	// OnlyIfConfigured leaves the machine's name as it is unless the config gives one. The chosen name is still returned.
	OnlyIfConfigured bool
}

// SetHostname chooses the machine's name, and sets it permanently.
func SetHostname(ctx context.Context, h *host.Host, req HostnameRequest) (string, error) {
	name := cmp.Or(NormalizeHostname(req.Node.Hostname), NormalizeHostname(req.Node.Name))
	configured := name != ""
	if name == "" && req.PreferCurrent {
		name = CurrentHostname(h)
	}
	if name == "" {
		offered, err := req.Platform(ctx)
		if err != nil {
			return "", err
		}
		name = cmp.Or(NormalizeHostname(offered), FallbackHostname(h, req.NIC))
	}
	if req.OnlyIfConfigured && !configured {
		return name, nil
	}
	if err := h.WriteFile(hostnameFile, []byte(name+"\n"), 0o644); err != nil {
		return "", err
	}
	if err := addToHosts(h, name); err != nil {
		return "", err
	}
	return name, h.SetHostname(name)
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

var dnsName = regexp.MustCompile(`^` + dnsLabel + `(\.` + dnsLabel + `)*$`)

// NormalizeHostname returns name in a form that both the kernel and Kubernetes accept, or "".
func NormalizeHostname(name string) string {
	const maxLength = 63 // it becomes the value of the label kubernetes.io/hostname
	name = strings.TrimSuffix(strings.ToLower(name), ".")
	short, _, _ := strings.Cut(name, ".")
	if len(name) > maxLength {
		name = short
	}
	if short == "localhost" || len(name) > maxLength || !dnsName.MatchString(name) {
		return ""
	}
	return name
}

// addToHosts makes the machine's own name resolve without DNS.
func addToHosts(h *host.Host, name string) error {
	hosts := h.Text(hostsFile)
	for line := range strings.Lines(hosts) {
		entry, _, _ := strings.Cut(line, "#")
		if slices.Contains(strings.Fields(entry), name) {
			return nil
		}
	}
	hosts = strings.TrimPrefix(hosts+"\n127.0.1.1\t"+name+"\n", "\n")
	return h.WriteFile(hostsFile, []byte(hosts), 0o644)
}
