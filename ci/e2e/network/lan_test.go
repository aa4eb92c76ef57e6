//go:build e2e && slow && linux

// Package network_test boots nodes on networks that the tests control.
package network_test

import (
	"encoding/binary"
	"fmt"
	"io"
	"net"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"testing"

	"github.com/nodebake/nodebake/ci/internal/harness"
	"github.com/nodebake/nodebake/internal/build/vm"
	"github.com/nodebake/nodebake/internal/testenv"
)

func TestMain(m *testing.M) { harness.Isolate(m) }

// An Ethernet frame starts with two addresses. An IEEE 802.1Q tag may follow them.
const (
	addressBytes = 12
	tagBytes     = 4
	tagType      = 0x8100
)

// lan is a switch between a guest's NICs and tap devices, one for each VLAN.
// It does the tagging itself, so the host needs no 8021q module.
type lan struct {
	listener net.Listener

	mu   sync.Mutex
	nics []net.Conn
	taps map[uint16]*os.File
}

func newLAN(t *testing.T) *lan {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	t.Cleanup(func() { _ = listener.Close() })
	l := &lan{listener: listener, taps: map[uint16]*os.File{}}
	go func() {
		for nic, err := listener.Accept(); err == nil; nic, err = listener.Accept() {
			l.mu.Lock()
			l.nics = append(l.nics, nic)
			l.mu.Unlock()
			go l.fromNIC(nic)
		}
	}()
	return l
}

const firstMAC, secondMAC = "52:54:00:aa:00:01", "52:54:00:aa:00:02"

func (l *lan) card(mac string) vm.NIC { return vm.NIC{MAC: mac, Connect: l.listener.Addr().String()} }

func (l *lan) twoCards() []vm.NIC { return []vm.NIC{l.card(firstMAC), l.card(secondMAC)} }

// tap gives the host an interface in a VLAN, or for 0 in the untagged network, and returns its name.
func (l *lan) tap(t *testing.T, vlan uint16, addresses ...string) string {
	t.Helper()
	// The port tells the taps of two switches apart.
	name := fmt.Sprintf("tap%d.%d", l.listener.Addr().(*net.TCPAddr).Port, vlan)
	tap := harness.OpenTap(t, name)
	for _, address := range addresses {
		testenv.Output(t, "ip", "address", "add", address, "dev", name)
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.taps[vlan] = tap
	go l.fromTap(tap, vlan)
	return name
}

func (l *lan) fromNIC(nic net.Conn) {
	defer nic.Close()
	for frame, err := harness.ReadFrame(nic); err == nil; frame, err = harness.ReadFrame(nic) {
		var vlan uint16
		if len(frame) >= addressBytes+tagBytes && binary.BigEndian.Uint16(frame[addressBytes:]) == tagType {
			vlan = binary.BigEndian.Uint16(frame[addressBytes+2:]) & 0xfff
			frame = slices.Delete(frame, addressBytes, addressBytes+tagBytes)
		}
		l.mu.Lock()
		tap := l.taps[vlan]
		l.mu.Unlock()
		if tap != nil {
			_, _ = tap.Write(frame)
		}
	}
}

func (l *lan) fromTap(tap *os.File, vlan uint16) {
	buf := make([]byte, harness.MaxFrame)
	for n, err := tap.Read(buf); err == nil; n, err = tap.Read(buf) {
		frame := buf[:n]
		if vlan != 0 {
			frame = slices.Insert(frame, addressBytes, tagType>>8, tagType&0xff, byte(vlan>>8), byte(vlan))
		}
		packet := append(binary.BigEndian.AppendUint32(nil, uint32(len(frame))), frame...)
		l.mu.Lock()
		for _, nic := range l.nics {
			_, _ = nic.Write(packet)
		}
		l.mu.Unlock()
	}
}

// serveDHCP runs dnsmasq on a tap device until the test ends. It serves no DNS.
func serveDHCP(t *testing.T, tap string, args ...string) {
	t.Helper()
	harness.Serve(t, "/usr/sbin/dnsmasq", append([]string{
		"--no-daemon", "--conf-file=/dev/null", "--port=0", "--no-ping", "--dhcp-authoritative",
		"--interface=" + tap, "--dhcp-leasefile=" + filepath.Join(t.TempDir(), "leases"),
	}, args...)...)
}

// expose makes the API server, which listens on loopback, answer at the address in its URL.
func expose(t *testing.T, c *harness.Cluster) {
	t.Helper()
	server, err := url.Parse(c.Join.Server)
	must(t, err)
	listener, err := net.Listen("tcp", server.Host)
	must(t, err)
	t.Cleanup(func() { _ = listener.Close() })
	pass := func(to, from net.Conn) {
		_, _ = io.Copy(to, from)
		_ = to.Close()
	}
	go func() {
		for guest, err := listener.Accept(); err == nil; guest, err = listener.Accept() {
			api, err := net.Dial("tcp", "127.0.0.1:"+server.Port())
			if err != nil {
				_ = guest.Close()
				continue
			}
			go pass(api, guest)
			go pass(guest, api)
		}
	}()
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
