package agent

import (
	"context"
	"errors"
	"io/fs"

	"github.com/nodebake/nodebake/internal/agent/host"
	"github.com/nodebake/nodebake/internal/agent/kubelet"
	"github.com/nodebake/nodebake/internal/retry"
	"github.com/nodebake/nodebake/internal/spec/paths"
	"github.com/nodebake/nodebake/internal/spec/status"
)

// ReadStatus returns the status that the agent last saved.
func ReadStatus(h *host.Host) (*status.Status, error) {
	data, err := h.ReadFile(paths.Status)
	if err != nil {
		return nil, err
	}
	return status.Parse(data)
}

// AwaitStatus returns the status once this boot's run of the agent has ended.
func AwaitStatus(ctx context.Context, h *host.Host) (*status.Status, error) {
	var s *status.Status
	_, err := retry.Poll(ctx, retry.Every(defaultTiming.poll.Interval), retry.Forever, func() (done bool, err error) {
		s, err = ReadStatus(h)
		if errors.Is(err, fs.ErrNotExist) {
			return false, nil
		}
		return err == nil && s.Latest().State != status.Running && s.Latest().BootID == h.BootID(), err
	})
	if err != nil {
		return nil, err
	}
	return s, nil
}

// LoginMessage returns the text for someone who logs in, which is empty once the node works.
func LoginMessage(h *host.Host) string {
	const where = `See "nodebake-agent status" and "sudo journalctl -u nodebake-agent"; "sudo nodebake-agent logs" packs the logs.` + "\n"
	s, err := ReadStatus(h)
	if err != nil || s.Latest().BootID != h.BootID() {
		return "\nnodebake: the agent has not started in this boot.\n" + where
	}
	if s.State == status.Unconfigured && h.Exists(kubelet.Kubeconfig) {
		return "" // kubeadm has made it a node
	}
	if summary := s.Summary(); summary != "" {
		return "\nnodebake: " + summary + "\n" + where
	}
	return ""
}
