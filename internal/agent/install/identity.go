package install

import (
	"slices"

	"github.com/nodebake/nodebake/internal/agent/host"
)

// identityFiles are files that packages generate at random as they are installed. Each has the
// content that makes every copy of the machine generate its own, or "" if the file must be absent.
var identityFiles = map[string]string{
	"/etc/iscsi/initiatorname.iscsi":    "GenerateName=yes\n",
	"/etc/nvme/hostnqn":                 "",
	"/etc/nvme/hostid":                  "",
	"/var/lib/dkms/mok.key":             "",
	"/var/lib/shim-signed/mok/MOK.priv": "",
}

func absentIdentityFiles(h *host.Host) []string {
	var absent []string
	for name := range identityFiles {
		if !h.Exists(name) {
			absent = append(absent, name)
		}
	}
	return absent
}

// resetIdentity prepares a machine to become an image. It resets only the files
// that were absent before the install: the others are for its owner to clear.
func resetIdentity(h *host.Host, absentBefore []string) error {
	for name, content := range identityFiles {
		if !slices.Contains(absentBefore, name) || !h.Exists(name) {
			continue
		}
		var err error
		if content == "" {
			err = h.RemoveAll(name)
		} else {
			err = h.WriteFile(name, []byte(content), 0o600)
		}
		if err != nil {
			return err
		}
	}
	return nil
}
