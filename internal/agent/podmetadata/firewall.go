package podmetadata

import (
	"bytes"
	"context"
	"fmt"
	"net/netip"
	"strings"

	"github.com/nodebake/nodebake/internal/agent/host"
)

const table = "nodebake-pod-metadata"

// blockForwarded rejects connections to addresses that the node would forward, which are those of pods.
// It runs after DNAT, so a proxy to which they are redirected still serves them.
func blockForwarded(ctx context.Context, h *host.Host, addresses []netip.Addr) error {
	return replaceTable(ctx, h, "inet", chain("forward", "forward", addresses, "counter reject with tcp reset"))
}

// blockAtNICs drops connections that are not the node's own as they leave a physical interface. It covers
// pod networks that bypass routing: ipvlan, macvlan and eBPF. It needs Linux 5.16.
func blockAtNICs(ctx context.Context, h *host.Host, addresses []netip.Addr) error {
	interfaces, err := h.System.Interfaces()
	if err != nil {
		return fmt.Errorf("list the network interfaces: %w", err)
	}
	var chains strings.Builder
	for _, nic := range interfaces {
		if !h.Exists("/sys/class/net/" + nic.Name + "/device") {
			continue
		}
		// Only a socket in the machine's own network namespace has a user ID here.
		chains.WriteString(chain(fmt.Sprint("nic", nic.Index), fmt.Sprintf("egress device %q", nic.Name), addresses,
			"meta skuid >= 0 accept", "counter drop"))
	}
	return replaceTable(ctx, h, "netdev", chains.String())
}

func removeRules(ctx context.Context, h *host.Host) error {
	return nft(ctx, h, deleteTable("inet")+deleteTable("netdev"))
}

// chain applies each verdict to the first packet of a TCP connection. GCE's and Azure's DNS is at
// the same addresses, and their health checks come from there, so nothing else is touched.
func chain(name, hook string, addresses []netip.Addr, verdicts ...string) string {
	text := fmt.Sprintf("\tchain %s {\n\t\ttype filter hook %s priority -10\n", name, hook)
	for _, address := range addresses {
		family := "ip6"
		if address.Is4() {
			family = "ip"
		}
		for _, verdict := range verdicts {
			text += fmt.Sprintf("\t\t%s daddr %s tcp dport != 53 tcp flags & (syn | ack) == syn %s\n", family, address, verdict)
		}
	}
	return text + "\t}\n"
}

// deleteTable adds the table first, since deleting one that is not there fails.
func deleteTable(family string) string {
	return fmt.Sprintf("add table %[1]s %[2]s\ndelete table %[1]s %[2]s\n", family, table)
}

func replaceTable(ctx context.Context, h *host.Host, family, chains string) error {
	return nft(ctx, h, fmt.Sprintf("%stable %s %s {\n%s}\n", deleteTable(family), family, table, chains))
}

// nft applies a script as one transaction.
func nft(ctx context.Context, h *host.Host, script string) error {
	var output bytes.Buffer
	command := host.Command{Argv: []string{"nft", "--file", "-"}, Stdin: []byte(script), Stdout: &output, Stderr: &output}
	if err := h.Exec(ctx, command); err != nil {
		reason, _, _ := strings.Cut(output.String(), "\n")
		return fmt.Errorf("nft: %w: %s", err, reason)
	}
	return nil
}
