package kubelet

import (
	"cmp"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"fmt"
	"net"
	"slices"
	"strings"
	"time"

	"github.com/nodebake/nodebake/internal/agent/host"
	"github.com/nodebake/nodebake/internal/spec/paths"
)

// writeServingCert writes the self-signed certificate that kubelet would otherwise make as it starts. kubelet's has
// two RSA keys, and the search for their primes takes longer than any other part of its start. These are ECDSA keys.
func (g given) writeServingCert(h *host.Host) error {
	dir := cmp.Or(g.flags.value("--cert-dir"), paths.KubeletDir+"/pki")
	certFile, keyFile, newKeyFile := dir+"/kubelet.crt", dir+"/kubelet.key", dir+"/kubelet.key.new"
	name := strings.ToLower(strings.TrimSpace(cmp.Or(g.flags.value("--hostname-override"), h.Text("/proc/sys/kernel/hostname"))))
	if g.signsOwnCert() && g.choosesCiphers() {
		return removeServingCert(h, certFile, keyFile, newKeyFile)
	}
	// kubelet does not start with half a pair. newKeyFile shows that the half is from a start that was killed.
	taken := h.Exists(keyFile) || h.Exists(certFile) && !h.Exists(newKeyFile)
	if taken || name == "" || !strings.HasPrefix(dir, "/") || !g.signsOwnCert() {
		return nil
	}
	chain, key, err := selfSigned(name, time.Now())
	if err != nil {
		return fmt.Errorf("make kubelet's serving certificate: %w", err)
	}
	if err := h.WriteFile(newKeyFile, key, 0o600); err != nil {
		return err
	}
	if err := h.WriteFile(certFile, chain, 0o644); err != nil {
		return err
	}
	if err := h.Link(newKeyFile, keyFile); err != nil {
		return err
	}
	return h.RemoveAll(newKeyFile)
}

// removeServingCert removes a pair that writeServingCert has made, so that kubelet makes its own. The certificate goes last, as it identifies the pair.
func removeServingCert(h *host.Host, certFile string, keyFiles ...string) error {
	block, _ := pem.Decode([]byte(h.Text(certFile)))
	if block == nil {
		return nil
	}
	if cert, err := x509.ParseCertificate(block.Bytes); err == nil && slices.Contains(cert.Issuer.OrganizationalUnit, issuerUnit) {
		return h.RemoveEach(append(keyFiles, certFile)...)
	}
	return nil
}

// issuerUnit marks the certificates of selfSigned.
const issuerUnit = "nodebake-agent"

func (g given) signsOwnCert() bool {
	return g.text("tlsCertFile", "--tls-cert-file") == "" && g.text("tlsPrivateKeyFile", "--tls-private-key-file") == "" &&
		g.text("serverTLSBootstrap", "") != "true" && !g.flags.has("--rotate-server-certificates")
}

// choosesCiphers may mean that the server, or its clients, can use only RSA.
func (g given) choosesCiphers() bool {
	return g.hasItems("tlsCipherSuites") || g.flags.has("--tls-cipher-suites")
}

// selfSigned returns, as PEM, a certificate followed by that of a CA which has signed nothing else, and the first one's key.
// The names, the uses and the year's validity are those that kubelet chooses.
func selfSigned(name string, now time.Time) (chain, key []byte, err error) {
	from := now.Add(-time.Hour)
	template := func(subject string) *x509.Certificate {
		return &x509.Certificate{
			Subject:   pkix.Name{CommonName: fmt.Sprintf("%s@%d", subject, now.Unix())},
			NotBefore: from, NotAfter: from.Add(365 * 24 * time.Hour),
			KeyUsage: x509.KeyUsageDigitalSignature, BasicConstraintsValid: true,
		}
	}
	ca, server := template(name+"-ca"), template(name)
	ca.Subject.OrganizationalUnit = []string{issuerUnit}
	ca.IsCA, ca.KeyUsage = true, ca.KeyUsage|x509.KeyUsageCertSign
	server.ExtKeyUsage = []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth}
	if ip := net.ParseIP(name); ip != nil {
		server.IPAddresses = []net.IP{ip}
	} else {
		server.DNSNames = []string{name}
	}

	caKey, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return nil, nil, err
	}
	serverKey, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return nil, nil, err
	}
	caDER, err := x509.CreateCertificate(rand.Reader, ca, ca, caKey.Public(), caKey)
	if err != nil {
		return nil, nil, err
	}
	serverDER, err := x509.CreateCertificate(rand.Reader, server, ca, serverKey.Public(), caKey)
	if err != nil {
		return nil, nil, err
	}
	keyDER, err := x509.MarshalECPrivateKey(serverKey)
	if err != nil {
		return nil, nil, err
	}
	return slices.Concat(encodePEM("CERTIFICATE", serverDER), encodePEM("CERTIFICATE", caDER)), encodePEM("EC PRIVATE KEY", keyDER), nil
}

func encodePEM(kind string, der []byte) []byte {
	return pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: der})
}
