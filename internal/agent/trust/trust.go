// Package trust adds certificate authorities to those that the machine trusts.
// Its functions take a config's trustedCAs: each is PEM, or the base64 of it.
package trust

import (
	"bytes"
	"context"
	"crypto/x509"
	"errors"
	"fmt"
	"io/fs"

	"github.com/nodebake/nodebake/internal/agent/containerd"
	"github.com/nodebake/nodebake/internal/agent/fault"
	"github.com/nodebake/nodebake/internal/agent/host"
	"github.com/nodebake/nodebake/internal/lazyregexp"
	"github.com/nodebake/nodebake/internal/spec/paths"
	"github.com/nodebake/nodebake/manifests"
)

// Configure makes the machine and containerd trust cas. It appends to
// the system's bundle itself, because update-ca-certificates starts hundreds of processes.
func Configure(ctx context.Context, h *host.Host, cas []string) error {
	if len(cas) == 0 {
		return nil
	}
	bundle, err := writeCerts(h, cas)
	if err != nil {
		return err
	}
	if !h.Recording() {
		return containerd.WriteFile(ctx, h, paths.CABundle, bundle, 0o644)
	}
	// The whole bundle would not fit into user data.
	if err := containerd.Stop(ctx, h); err != nil {
		return err
	}
	return h.Run(ctx, "update-ca-certificates")
}

// Rebuild is Configure by way of update-ca-certificates, which also finds the files that others have put in paths.LocalCADir.
// With removeDefaults, the distribution's CAs are no longer trusted.
func Rebuild(ctx context.Context, h *host.Host, cas []string, removeDefaults bool) error {
	if err := containerd.Stop(ctx, h); err != nil {
		return err
	}
	if _, err := writeCerts(h, cas); err != nil {
		return err
	}
	if removeDefaults {
		if err := deselectDefaults(ctx, h); err != nil {
			return err
		}
	}
	// Go trusts every file in the bundle's directory, so the bundle alone would not do: this also removes the links there.
	if err := h.Run(ctx, "update-ca-certificates"); err != nil {
		return fault.New(fault.Other, "rebuild the trusted CAs: %w", err).WithHint("check the files in " + paths.LocalCADir)
	}
	return nil
}

var selectedCA = lazyregexp.New(`(?m)^[^#!\n]`)

func deselectDefaults(ctx context.Context, h *host.Host) error {
	const selection = "/etc/ca-certificates.conf"
	list, err := h.ReadFile(selection)
	if err != nil {
		return err
	}
	if err := h.WriteFile(selection, selectedCA.ReplaceAll(list, []byte("!$0")), 0o644); err != nil {
		return err
	}
	// Otherwise an upgrade of the package would trust the CAs that it adds.
	const answer = "ca-certificates ca-certificates/trust_new_crts select no\n"
	if err := h.Exec(ctx, host.Command{Argv: []string{"debconf-set-selections"}, Stdin: []byte(answer)}); err != nil {
		return fmt.Errorf("debconf-set-selections: %w", err)
	}
	return nil
}

// Install is Configure for a machine that may have no containerd yet. It returns all that the machine now trusts.
func Install(h *host.Host, cas []string) (*x509.CertPool, error) {
	bundle, err := writeCerts(h, cas)
	if err != nil {
		return nil, err
	}
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(bundle)
	return roots, h.WriteFile(paths.CABundle, bundle, 0o644)
}

// Roots returns the system's CAs and cas. Go reads the system's only once, possibly before Configure has run.
func Roots(cas []string) *x509.CertPool {
	roots, err := x509.SystemCertPool()
	if err != nil {
		roots = x509.NewCertPool()
	}
	for _, ca := range cas {
		certs, _ := manifests.Cluster{CA: ca}.CAPEM() // the config is valid
		roots.AppendCertsFromPEM(certs)
	}
	return roots
}

// writeCerts writes each certificate to paths.LocalCADir, and returns the system's bundle with them added.
func writeCerts(h *host.Host, cas []string) ([]byte, error) {
	var all []byte
	for i, text := range cas {
		certs, err := manifests.Cluster{CA: text}.CAPEM()
		if err != nil {
			return nil, fault.New(fault.BadConfig, "trustedCAs[%d]: %w", i, err)
		}
		all = append(all, certs...)
	}
	bundle, err := h.ReadFile(paths.CABundle)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	for i, cert := range bytes.SplitAfter(all, []byte("-----END CERTIFICATE-----\n")) {
		if len(cert) == 0 {
			continue
		}
		if err := h.WriteFile(fmt.Sprintf("%s/nodebake-%d.crt", paths.LocalCADir, i), cert, 0o644); err != nil {
			return nil, err
		}
		if bytes.Contains(bundle, cert) {
			continue
		}
		if len(bundle) > 0 && !bytes.HasSuffix(bundle, []byte("\n")) {
			bundle = append(bundle, '\n')
		}
		bundle = append(bundle, cert...)
	}
	return bundle, nil
}
