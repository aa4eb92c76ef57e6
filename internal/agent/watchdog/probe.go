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
	"github.com/nodebake/nodebake/internal/spec/paths"
)

// probeContainerd lists the pods over gRPC. Any answer will do, also that CRI is not ready yet.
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
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, "http://localhost/runtime.v1.RuntimeService/ListPodSandbox", bytes.NewReader(emptyMessage))
	if err != nil {
		return err
	}
	req.Header = http.Header{"Content-Type": {"application/grpc"}, "Te": {"trailers"}}
	_, err = ask(transport, req)
	return err
}

// probeKubelet asks kubelet's health check, where its configuration has one.
func probeKubelet(ctx context.Context, h *host.Host) error {
	config := struct {
		Address string `yaml:"healthzBindAddress"`
		Port    uint16 `yaml:"healthzPort"`
	}{"127.0.0.1", 10248}
	data, err := h.ReadFile("/var/lib/kubelet/config.yaml")
	usable := err == nil && yaml.Unmarshal(data, &config) == nil
	addr, _ := netip.ParseAddr(config.Address)
	if !usable || config.Port == 0 || !addr.IsValid() {
		return nil
	}
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, "http://"+netip.AddrPortFrom(addr, config.Port).String()+"/healthz", nil)
	if err != nil {
		return err
	}
	body, err := ask(&http.Transport{DisableKeepAlives: true}, req)
	// Its main loop also stands still while it waits for containerd, and a restart would not mend that.
	if err == nil && bytes.Contains(body, []byte("[-]syncloop")) && probeContainerd(ctx, h) == nil {
		return errors.New("its main loop stands still")
	}
	return err
}

func ask(transport *http.Transport, req *http.Request) ([]byte, error) {
	defer transport.CloseIdleConnections()
	resp, err := transport.RoundTrip(req)
	if err != nil {
		return nil, err
	}
	defer resp.Body.Close()
	return io.ReadAll(io.LimitReader(resp.Body, 4096))
}
