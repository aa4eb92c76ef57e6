package watchdog

import (
	"bytes"
	"context"
	"errors"
	"io"
	"net"
	"net/http"
	"net/netip"
	"path/filepath"

	"go.yaml.in/yaml/v4"

	"github.com/nodebake/nodebake/internal/agent/host"
	"github.com/nodebake/nodebake/internal/agent/kubelet"
	"github.com/nodebake/nodebake/internal/spec/paths"
)

// probeContainerd lists the pods over gRPC. Any response counts, even that CRI is not ready yet.
func probeContainerd(ctx context.Context, h *host.Host) error {
	transport := &http.Transport{
		Protocols: new(http.Protocols),
		DialContext: func(ctx context.Context, _, _ string) (net.Conn, error) {
			return new(net.Dialer).DialContext(ctx, "unix", filepath.Join(h.Root, paths.ContainerdSocket))
		},
		DisableKeepAlives: true,
	}
	transport.Protocols.SetUnencryptedHTTP2(true)
	emptyMessage := make([]byte, 5) // not compressed, and of length 0
	const url = "http://localhost/runtime.v1.RuntimeService/ListPodSandbox"
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, url, bytes.NewReader(emptyMessage))
	if err != nil {
		return err
	}
	req.Header = http.Header{"Content-Type": {"application/grpc"}, "Te": {"trailers"}}
	_, err = roundTrip(transport, req)
	return err
}

// probeKubelet calls kubelet's health check, if its configuration has one.
func probeKubelet(ctx context.Context, h *host.Host) error {
	config, readErr := h.ReadFile(kubelet.ConfigFile)
	address, _ := kubelet.HealthAddress(config, yaml.Unmarshal)
	addrPort, _ := netip.ParseAddrPort(address)
	usable := readErr == nil && addrPort.IsValid()
	if !usable {
		return nil
	}
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, "http://"+address+"/healthz", nil)
	if err != nil {
		return err
	}
	body, err := roundTrip(&http.Transport{DisableKeepAlives: true}, req)
	// Its sync loop also stalls while it waits for containerd, and restarting kubelet would not fix that.
	if err == nil && bytes.Contains(body, []byte("[-]syncloop")) && probeContainerd(ctx, h) == nil {
		return errors.New("its sync loop has stalled")
	}
	return err
}

func roundTrip(transport *http.Transport, req *http.Request) ([]byte, error) {
	defer transport.CloseIdleConnections()
	resp, err := transport.RoundTrip(req)
	if err != nil {
		return nil, err
	}
	defer resp.Body.Close()
	return io.ReadAll(io.LimitReader(resp.Body, 4096))
}
