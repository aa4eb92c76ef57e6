package platform

import (
	"slices"
	"strings"
)

// InstanceMetadata is what a platform knows about a machine. Any field may be empty.
type InstanceMetadata struct {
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

// addSSHKeys adds each line of text to a user's keys, without duplicates.
func (m *InstanceMetadata) addSSHKeys(user, text string) {
	for line := range strings.Lines(text) {
		key := strings.TrimSpace(line)
		if key == "" || slices.Contains(m.SSHKeys[user], key) {
			continue
		}
		if m.SSHKeys == nil {
			m.SSHKeys = map[string][]string{}
		}
		m.SSHKeys[user] = append(m.SSHKeys[user], key)
	}
}
