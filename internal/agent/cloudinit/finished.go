package cloudinit

import (
	"strings"

	"github.com/nodebake/nodebake/internal/agent/host"
	"github.com/nodebake/nodebake/internal/spec/paths"
)

const (
	instanceLink = "/var/lib/cloud/instance"
	// finishedFile is in /run, so that a reboot leaves the link to it dangling.
	finishedFile = paths.RunDir + "/boot-finished"
)

// MarkFinished creates the file by which cloud-init says that it has ended in this boot, with or without errors.
// Scripts wait for it. It does nothing unless the command cloud-init is the image's stand-in.
func MarkFinished(h *host.Host) error {
	if !h.Live() || !strings.Contains(h.Text("/usr/bin/cloud-init"), "nodebake-agent") {
		return nil
	}
	// The real one would fail on a directory of this name.
	if !h.Exists(instanceLink) {
		if err := h.MkdirAll("/var/lib/cloud/instances/nodebake"); err != nil {
			return err
		}
		if err := h.Symlink("instances/nodebake", instanceLink); err != nil {
			return err
		}
	}
	if err := h.WriteFile(finishedFile, nil, 0o644); err != nil {
		return err
	}
	return h.Symlink(finishedFile, instanceLink+"/boot-finished")
}
