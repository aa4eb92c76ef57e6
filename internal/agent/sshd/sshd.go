// Package sshd changes the SSH server's settings and host keys.
package sshd

import (
	"bytes"
	"context"
	"strings"

	"github.com/nodebake/nodebake/internal/agent/fault"
	"github.com/nodebake/nodebake/internal/agent/host"
)

// sshd takes the first value that it reads. Like cloud-init's, this file
// sorts before the image's 50-nodebake.conf, and after the hardened recipe's.
const dropIn = "/etc/ssh/sshd_config.d/50-cloud-config.conf"

// keygenUnit is from Debian's package, or nodebake's own on Ubuntu.
const keygenUnit = "systemd/system/sshd-keygen.service"

// Settings are what a config asks of sshd. The zero value changes nothing.
type Settings struct {
	// PasswordAuthentication is "yes", "no", or "" to leave it.
	PasswordAuthentication string
	HostKeys               []HostKey
}

// HostKey replaces the machine's own of its type.
type HostKey struct {
	// Type is ed25519, ecdsa or rsa.
	Type string
	// Private is a secret. Public and Certificate may be "".
	Private, Public, Certificate string
}

// Apply makes the changes, and has sshd read them.
func (s Settings) Apply(ctx context.Context, h *host.Host) error {
	var config string
	if s.PasswordAuthentication != "" {
		config = "PasswordAuthentication " + s.PasswordAuthentication + "\n"
	}
	if len(s.HostKeys) > 0 && hasKeygenUnit(h) {
		// It runs beside the agent, and might finish after it.
		if err := h.Run(ctx, "systemctl", "start", "sshd-keygen.service"); err != nil {
			return fault.Retryable(fault.Unit, "wait for the SSH host keys: %w", err)
		}
	}
	for _, key := range s.HostKeys {
		if err := key.write(ctx, h); err != nil {
			return err
		}
		config += "HostKey " + key.file() + "\n"
		if key.Certificate != "" {
			config += "HostCertificate " + key.file() + "-cert.pub\n"
		}
	}
	if config == "" {
		return nil
	}
	if err := h.WriteFile(dropIn, []byte(config), 0o600); err != nil {
		return err
	}
	return Reload(ctx, h)
}

func hasKeygenUnit(h *host.Host) bool {
	return h.Exists("/usr/lib/"+keygenUnit) || h.Exists("/usr/local/lib/"+keygenUnit)
}

// AwaitHostKeys comes before the user's scripts, which may read the keys. Their unit has a low priority, and makes this one last.
func AwaitHostKeys(ctx context.Context, h *host.Host) {
	if h.Live() && hasKeygenUnit(h) && !h.Exists(HostKey{Type: "ecdsa"}.file()) {
		_ = h.Run(ctx, "systemctl", "start", "sshd-keygen.service") // it may be masked
	}
}

func (k HostKey) file() string { return "/etc/ssh/ssh_host_" + k.Type + "_key" }

func (k HostKey) write(ctx context.Context, h *host.Host) error {
	// ssh-keygen cannot read a key without its last newline.
	if err := h.WriteFile(k.file(), []byte(strings.TrimSpace(k.Private)+"\n"), 0o600); err != nil {
		return err
	}
	// ssh-keygen refuses a private key that differs from the public one beside it.
	if err := h.RemoveAll(k.file() + ".pub"); err != nil {
		return err
	}
	var derived bytes.Buffer
	if err := h.Exec(ctx, host.Command{Argv: []string{"ssh-keygen", "-y", "-P", "", "-f", k.file()}, Stdout: &derived}); err != nil {
		return fault.New(fault.BadConfig, "ssh_keys.%s_private: ssh-keygen cannot read it: %w", k.Type, err).
			WithHint("give a whole key without a passphrase, after | so that YAML keeps its lines")
	}
	public := []byte(k.Public)
	if k.Public == "" {
		public = derived.Bytes()
	}
	if err := h.WriteFile(k.file()+".pub", public, 0o644); err != nil || k.Certificate == "" {
		return err
	}
	return h.WriteFile(k.file()+"-cert.pub", []byte(k.Certificate), 0o644)
}

// ReadsAtStart reports whether sshd must reload to see the file at a clean path.
func ReadsAtStart(name string) bool {
	return strings.HasPrefix(name, "/etc/ssh/sshd_config") || strings.HasPrefix(name, "/etc/ssh/ssh_host_")
}

// Reload is needed because sshd starts beside the agent. It does nothing if sshd is not running.
func Reload(ctx context.Context, h *host.Host) error {
	if !h.Exists("/usr/sbin/sshd") {
		return nil
	}
	// systemd would drop a reload while sshd is starting. A restart keeps the sessions too.
	if err := h.Run(ctx, "systemctl", "try-restart", "--no-block", "ssh.service"); err != nil {
		return fault.Retryable(fault.Unit, "restart sshd: %w", err).WithHint(`read "journalctl -u ssh"`)
	}
	return nil
}
