// Package kubelet writes kubelet's configuration and flags, starts it, and waits for it.
package kubelet

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/nodebake/nodebake/internal/agent/fault"
	"github.com/nodebake/nodebake/internal/agent/host"
	"github.com/nodebake/nodebake/internal/agent/runlog"
	"github.com/nodebake/nodebake/internal/retry"
	"github.com/nodebake/nodebake/internal/spec/paths"
)

// kubeadm's paths, which kubelet's unit and baked configuration use too.
const (
	ConfigFile = paths.KubeletDir + "/config.yaml"
	// CertFile holds the certificate and key that TLS bootstrap gave kubelet.
	CertFile = paths.KubeletDir + "/pki/kubelet-client-current.pem"
	// Kubeconfig uses that certificate.
	Kubeconfig = "/etc/kubernetes/kubelet.conf"
	// KubeadmFlagsFile is written by kubeadm just before it starts kubelet.
	KubeadmFlagsFile = paths.KubeletDir + "/kubeadm-flags.env"
)

// LogHint is the hint for an error that kubelet's log explains.
const LogHint = `read "journalctl -u kubelet"`

const (
	unit          = "kubelet.service"
	healthTimeout = 10 * time.Second
)

// Service is the node's kubelet.
type Service struct {
	Host *host.Host
	Log  *runlog.Logger
	Poll retry.Poller

	// healthAddress is set by WriteConfig. It is "" if the health check is disabled.
	healthAddress string
	// restarts is how often systemd had restarted kubelet at the last check.
	restarts int
}

// Start starts kubelet, unless it is running.
func (s *Service) Start(ctx context.Context) error { return s.systemctl(ctx, "start") }

// Restart starts kubelet, which an earlier attempt may have left running with other settings.
func (s *Service) Restart(ctx context.Context) error { return s.systemctl(ctx, "restart") }

func (s *Service) systemctl(ctx context.Context, verb string) error {
	if err := s.Host.Run(ctx, "systemctl", verb, unit); err != nil {
		return fault.Retryable(fault.Kubelet, "kubelet did not start: %w", err).WithHint(LogHint)
	}
	return nil
}

// WaitFor polls check until it returns nil or an error that is not retryable.
// After the timeout it returns why kubelet keeps exiting, if it does, and otherwise the last error.
func (s *Service) WaitFor(ctx context.Context, check func() error) error {
	var last error
	// Each check is a request, to an API server that a whole group of nodes may be asking, and takes the CPU from kubelet.
	poll := retry.Poller{Interval: 5 * s.Poll.Interval, Timeout: s.Poll.Timeout}
	done, err := poll.Until(ctx, func() (bool, error) {
		last = check()
		return last == nil || !fault.From(last).Retryable, nil
	})
	if err != nil {
		return err
	}
	if done {
		return last
	}
	return cmp.Or(s.CheckRestarts(ctx), last)
}

// WaitHealthy waits for kubelet's health check, if the configuration that WriteConfig wrote has one.
func (s *Service) WaitHealthy(ctx context.Context) error {
	if s.healthAddress == "" {
		return nil
	}
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, "http://"+s.healthAddress+"/healthz", nil)
	if err != nil {
		return fmt.Errorf("kubelet's health check: %w", err)
	}
	return s.WaitFor(ctx, func() error {
		if err := probe(req); err != nil {
			return fault.Retryable(fault.Kubelet, "kubelet is not healthy: %w", err).WithHint(LogHint)
		}
		return nil
	})
}

func probe(req *http.Request) error {
	client := http.Client{Timeout: healthTimeout, Transport: &http.Transport{DisableKeepAlives: true}}
	resp, err := client.Do(req)
	if err != nil {
		return err
	}
	defer resp.Body.Close()
	if resp.StatusCode != http.StatusOK {
		return errors.New(resp.Status)
	}
	return nil
}

// CheckRestarts returns an error that quotes kubelet's log if it has exited since the last check.
func (s *Service) CheckRestarts(ctx context.Context) error {
	out, _ := s.Host.System.Run(ctx, "systemctl", "show", "--property=NRestarts", "--value", unit)
	before := s.restarts
	s.restarts, _ = strconv.Atoi(strings.TrimSpace(out))
	if s.restarts <= before {
		return nil
	}
	// It may be starting again, so the reason need not be the last line.
	out, _ = s.Host.System.Run(ctx, "journalctl", "--boot", "--identifier=kubelet", "--lines=200", "--output=cat", "--no-pager")
	reason := "it gave no reason"
	for line := range strings.Lines(out) {
		if strings.Contains(line, `"command failed"`) || strings.Contains(line, `"Failed to start`) {
			_, reason, _ = strings.Cut(strings.TrimSpace(line), "] ")
		}
	}
	// Retryable, because systemd keeps restarting it, and the cause may be containerd.
	return fault.Retryable(fault.Kubelet, "kubelet keeps exiting: %.500s", s.Log.Redact(reason)).
		WithHint("check kubelet.config and kubelet.flags in the node config, and " + LogHint)
}
