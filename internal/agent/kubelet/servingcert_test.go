package kubelet

import (
	"crypto/tls"
	"crypto/x509"
	"os"
	"strings"
	"testing"

	"github.com/nodebake/nodebake/internal/agent/host"
	"github.com/nodebake/nodebake/internal/agent/host/hosttest"
)

const pki = "/var/lib/kubelet/pki/"

func startWith(t *testing.T, flags string, files map[string]string) *host.Host {
	t.Helper()
	h := &host.Host{Root: t.TempDir()}
	hosttest.Must(t, h.WriteFile("/proc/sys/kernel/hostname", []byte("Node1\n"), 0o644))
	for name, text := range files {
		hosttest.Must(t, h.WriteFile(name, []byte(text), 0o644))
	}
	hosttest.Must(t, readGiven(h, strings.Fields("--config=/config "+flags)).writeServingCert(h))
	return h
}

func TestServingCertIsForTheNodesName(t *testing.T) {
	for _, c := range []struct {
		flags, dir, name string
		files            map[string]string
	}{
		{"", pki, "node1", nil},
		{"--hostname-override=10.0.0.5 --cert-dir /certs", "/certs/", "10.0.0.5", nil},
		{"", pki, "node1", map[string]string{pki + "kubelet.crt": "from a killed start", pki + "kubelet.key.new": "likewise"}},
	} {
		h := startWith(t, c.flags, c.files)
		pair, err := tls.LoadX509KeyPair(h.Root+c.dir+"kubelet.crt", h.Root+c.dir+"kubelet.key")
		hosttest.Must(t, err)
		ca, err := x509.ParseCertificate(pair.Certificate[1])
		hosttest.Must(t, err)
		roots := x509.NewCertPool()
		roots.AddCert(ca)
		if _, err := pair.Leaf.Verify(x509.VerifyOptions{Roots: roots, DNSName: c.name}); err != nil {
			t.Errorf("%+v: %v", c, err)
		}
		key, err := os.Stat(h.Root + c.dir + "kubelet.key")
		hosttest.Must(t, err)
		if names := h.Names(c.dir); key.Mode() != 0o600 || len(names) != 2 {
			t.Errorf("%+v: the key's mode is %v, among %q", c, key.Mode(), names)
		}
	}
}

func TestServingCertGivesWay(t *testing.T) {
	for _, c := range []struct{ flags, file, text string }{
		{"", pki + "kubelet.key", "mine"},
		{"", pki + "kubelet.crt", "mine"},
		{"", "/config", "serverTLSBootstrap: true"},
		{"", "/config", "tlsCertFile: /my.crt"},
		{"", "/config", "tlsCipherSuites: [TLS_ECDHE_RSA_WITH_AES_128_GCM_SHA256]"},
		{"--tls-cipher-suites=TLS_ECDHE_RSA_WITH_AES_128_GCM_SHA256", "/config", "{}"},
		{"--tls-private-key-file=/my.key", "/config", "{}"},
		{"--rotate-server-certificates", "/config", "{}"},
	} {
		h := startWith(t, c.flags, map[string]string{c.file: c.text})
		for _, name := range h.Names(pki) {
			if text := h.Text(pki + name); text != "mine" {
				t.Errorf("%+v: %s has %q", c, name, text)
			}
		}
	}
}

func TestServingCertGivesWayToLaterCipherSuites(t *testing.T) {
	const ciphers = "--tls-cipher-suites=TLS_ECDHE_RSA_WITH_AES_128_GCM_SHA256"
	h := startWith(t, "", nil)
	hosttest.Must(t, readGiven(h, []string{ciphers}).writeServingCert(h))
	if names := h.Names(pki); len(names) > 0 {
		t.Errorf("kubelet would find %q", names)
	}
	if h := startWith(t, ciphers, map[string]string{pki + "kubelet.crt": "mine", pki + "kubelet.key": "mine"}); len(h.Names(pki)) != 2 {
		t.Error("a user's pair is gone")
	}
}
