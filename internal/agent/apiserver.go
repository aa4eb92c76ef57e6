package agent

import (
	"bytes"
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/nodebake/nodebake/internal/agent/fault"
	"github.com/nodebake/nodebake/manifests"
)

const requestTimeout = 10 * time.Second

const tokenHint = "it is wrong or has expired: see \"kubeadm token list\", and make another with \"nodebake node-config\""

// apiServer asks the cluster the few questions that the agent has, and explains what goes wrong.
type apiServer struct {
	server string
	// transport presents cert, if that is not empty.
	transport *http.Transport
	cert      []byte

	// tokenAnswer is good until tokenExpiry, so that a group of polling nodes does not flood the server.
	tokenAnswer error
	tokenExpiry time.Time
}

// newAPIServer trusts only ca, as kubelet does. With no ca it trusts any server, and sends no token.
func (a *agent) newAPIServer(server string, ca []byte) *apiServer {
	config := &tls.Config{RootCAs: x509.NewCertPool(), InsecureSkipVerify: ca == nil} //nolint:gosec // see request
	config.RootCAs.AppendCertsFromPEM(ca)
	transport := &http.Transport{TLSClientConfig: config, Proxy: a.proxyFunc()}
	// A proxy that speaks TLS has its certificate from the machine's CAs, not from the cluster's.
	if target, err := url.Parse(server); err == nil {
		if proxy, _ := transport.Proxy(&http.Request{URL: target}); proxy != nil && proxy.Scheme == "https" {
			transport.DialTLSContext = (&tls.Dialer{Config: &tls.Config{RootCAs: a.machineRoots()}}).DialContext
		}
	}
	return &apiServer{server: strings.TrimSuffix(server, "/"), transport: transport}
}

// machineRoots adds trustedCAs itself: Go reads the system's only once, maybe before they were installed.
func (a *agent) machineRoots() *x509.CertPool {
	roots, err := x509.SystemCertPool()
	if err != nil {
		roots = x509.NewCertPool()
	}
	for _, ca := range a.config.TrustedCAs {
		certs, _ := manifests.Cluster{CA: ca}.CAPEM() // the config is valid
		roots.AppendCertsFromPEM(certs)
	}
	return roots
}

func (s *apiServer) close() { s.transport.CloseIdleConnections() }

// present makes later requests with kubelet's certificate and key.
func (s *apiServer) present(cert []byte) error {
	if bytes.Equal(cert, s.cert) {
		return nil
	}
	pair, err := tls.X509KeyPair(cert, cert)
	if err != nil {
		return fault.Retryable(fault.NotRegistered, "read %s: %w", kubeletCert, err).WithHint(kubeletLogHint)
	}
	s.close()
	s.transport, s.cert = s.transport.Clone(), cert
	s.transport.TLSClientConfig.Certificates = []tls.Certificate{pair}
	return nil
}

// checkToken returns nil if the server is there, is the right one, and knows the bootstrap token.
func (s *apiServer) checkToken(ctx context.Context, token string) error {
	if time.Now().Before(s.tokenExpiry) {
		return s.tokenAnswer
	}
	// Any path will do: a token that is not known gets 401 even where none is needed.
	code, _, err := s.get(ctx, "/version", token)
	if code == http.StatusUnauthorized {
		err = s.refused(token)
	}
	s.tokenAnswer, s.tokenExpiry = err, time.Now().Add(5*time.Second)
	return err
}

// refused is passing, since a server that has just started refuses good tokens, and one can be made anew.
func (s *apiServer) refused(token string) error {
	return fault.Retryable(fault.TokenRefused, "%s refuses the bootstrap token%s", s.server, tokenID(token)).WithHint(tokenHint)
}

// configMap returns one key of a ConfigMap in kube-system, or "" if it is missing or forbidden.
func (s *apiServer) configMap(ctx context.Context, name, key, token string) (string, error) {
	code, body, err := s.get(ctx, "/api/v1/namespaces/kube-system/configmaps/"+name, token)
	switch {
	case err != nil || code == http.StatusForbidden || code == http.StatusNotFound:
		return "", err
	case code == http.StatusUnauthorized:
		return "", s.refused(token)
	}
	var configMap struct {
		Data map[string]string `json:"data"`
	}
	if code != http.StatusOK || json.Unmarshal(body, &configMap) != nil {
		return "", s.explain(fmt.Errorf("its answer, with status %d, is not a ConfigMap", code))
	}
	return configMap.Data[key], nil
}

// nodeBootID reads a Node with kubelet's certificate and key, and returns the boot that it last reported.
func (s *apiServer) nodeBootID(ctx context.Context, cert []byte, name string) (string, error) {
	if err := s.present(cert); err != nil {
		return "", err
	}
	code, body, err := s.get(ctx, "/api/v1/nodes/"+name, "")
	switch {
	case err != nil:
		return "", err
	case code == http.StatusNotFound:
		return "", fault.Retryable(fault.NotRegistered, "kubelet has its certificate, but has not registered the Node %s", name).WithHint(kubeletLogHint)
	case code != http.StatusOK:
		return "", fault.Retryable(fault.NotRegistered, "%s answers %d %s when kubelet's certificate asks for the Node %s", s.server, code, http.StatusText(code), name).
			WithHint("the API server needs the Node authorizer; if the certificate is from another name or cluster, remove " + kubeletDir + "/pki and /etc/kubernetes/kubelet.conf")
	}
	var node struct {
		Status struct {
			NodeInfo struct {
				BootID string `json:"bootID"`
			} `json:"nodeInfo"`
		} `json:"status"`
	}
	if err := json.Unmarshal(body, &node); err != nil {
		return "", s.explain(fmt.Errorf("its answer is not a Node: %w", err))
	}
	return node.Status.NodeInfo.BootID, nil
}

// get returns an error, and no code, unless a working server has answered.
func (s *apiServer) get(ctx context.Context, path, token string) (code int, body []byte, err error) {
	resp, err := s.request(ctx, path, token)
	if err != nil {
		return 0, nil, s.explain(err)
	}
	if resp.code >= 500 || resp.code == http.StatusTooManyRequests {
		return 0, nil, s.explain(fmt.Errorf("%d %s", resp.code, http.StatusText(resp.code)))
	}
	return resp.code, resp.body, nil
}

type response struct {
	code int
	body []byte
	// chain is the server's certificates.
	chain []*x509.Certificate
}

// request follows no redirect.
func (s *apiServer) request(ctx context.Context, path, token string) (response, error) {
	ctx, cancel := context.WithTimeoutCause(ctx, requestTimeout, fmt.Errorf("no answer in %v", requestTimeout))
	defer cancel()
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, s.server+path, nil)
	if err != nil {
		return response{}, err
	}
	req.Header.Set("Accept", "application/json")
	if token != "" && !s.transport.TLSClientConfig.InsecureSkipVerify {
		req.Header.Set("Authorization", "Bearer "+token)
	}
	resp, err := s.transport.RoundTrip(req)
	if err != nil {
		return response{}, err
	}
	defer resp.Body.Close()
	body, err := io.ReadAll(io.LimitReader(resp.Body, 4<<20))
	return response{resp.StatusCode, body, resp.TLS.PeerCertificates}, err
}

func (s *apiServer) explain(err error) error {
	server := s.server
	var op *net.OpError
	var invalid x509.CertificateInvalidError
	switch {
	case errors.As(err, &op) && op.Op == "proxyconnect":
		return fault.Retryable(fault.ServerUnreachable, "the proxy on the way to %s cannot be used: %w", server, err).
			WithHint("check proxy.https and trustedCAs, or add the server to proxy.noProxy")
	case errors.As(err, new(*net.DNSError)):
		return fault.Retryable(fault.ServerName, "the name in %s does not resolve: %w", server, err).
			WithHint("check cluster.server, and this machine's DNS servers with \"resolvectl\"")
	case errors.As(err, new(x509.UnknownAuthorityError)):
		return fault.New(fault.WrongCA, "cluster.ca did not sign the certificate of %s: %w", server, err).
			WithHint("set cluster.ca to the certificate-authority-data in that cluster's kubeconfig")
	case errors.As(err, new(x509.HostnameError)):
		return fault.New(fault.WrongCA, "the certificate of %s is for other names: %w", server, err).
			WithHint("use one of them in cluster.server, or add this one to the API server's certificate")
	case errors.As(err, &invalid) && invalid.Reason == x509.Expired:
		return fault.Retryable(fault.WrongCA, "the certificate of %s is not valid at this time: %w", server, err).
			WithHint("check this machine's clock with \"chronyc tracking\"")
	}
	return fault.Retryable(fault.ServerUnreachable, "the API server at %s cannot be reached: %w", server, err).
		WithHint("check cluster.server, and the routes and firewalls on the way there")
}
