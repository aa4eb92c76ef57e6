package platform

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/nodebake/nodebake/internal/agent/fault"
	"github.com/nodebake/nodebake/internal/safeurl"
)

// metadataAddress is the same on every cloud.
const metadataAddress = "http://169.254.169.254"

// service is one of a cloud's link-local HTTP services.
type service struct {
	Options
	name string
	// bases are its addresses. A later one is asked when those before it do not answer.
	bases []string
	// retried are the statuses that pass, besides 404, 408, 429 and 5xx.
	retried []int
	// refusedHint says what to try about any other status.
	refusedHint string
	client      *http.Client
}

func newService(o Options, name string, bases ...string) *service {
	if o.MetadataURL != "" {
		bases = []string{strings.TrimSuffix(o.MetadataURL, "/")}
	}
	return &service{
		Options: o, name: name, bases: bases,
		refusedHint: "if this machine is not on that cloud, use --platform local",
		client: &http.Client{
			// No proxy: it would answer with its own machine's identity, and see this one's secrets.
			Transport:     &http.Transport{DialContext: (&net.Dialer{Timeout: 2 * time.Second}).DialContext, DisableKeepAlives: true},
			CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
		},
	}
}

type request struct {
	// method defaults to GET.
	method, path string
	header       map[string]string
	body         []byte
	// hold is how long the service may keep the request waiting on purpose.
	hold time.Duration
}

// statusError is an answer other than success. It leaves the body out, which may hold anything.
type statusError struct {
	code       int
	retryAfter time.Duration
}

func (e *statusError) Error() string { return fmt.Sprintf("%d %s", e.code, http.StatusText(e.code)) }

func hasStatus(err error, code int) bool {
	var status *statusError
	return errors.As(err, &status) && status.code == code
}

// silentError is the lack of an answer.
type silentError struct{ error }

// send makes one request.
func (s *service) send(ctx context.Context, base string, r request) ([]byte, http.Header, error) {
	ctx, cancel := context.WithTimeout(ctx, 15*time.Second+r.hold)
	defer cancel()
	req, err := http.NewRequestWithContext(ctx, cmp.Or(r.method, http.MethodGet), base+r.path, bytes.NewReader(r.body))
	if err != nil {
		return nil, nil, errors.New("the request is malformed")
	}
	for name, value := range r.header {
		req.Header.Set(name, value)
	}
	what := req.Method + " " + safeurl.Label(req.URL.String())
	resp, err := s.client.Do(req)
	if withURL := (*url.Error)(nil); errors.As(err, &withURL) {
		err = withURL.Err
	}
	if err != nil {
		return nil, nil, silentError{fmt.Errorf("%s: %w", what, err)}
	}
	defer resp.Body.Close()
	if resp.StatusCode/100 != 2 {
		seconds, _ := strconv.ParseUint(resp.Header.Get("Retry-After"), 10, 16)
		return nil, nil, fmt.Errorf("%s: %w", what, &statusError{resp.StatusCode, time.Duration(seconds) * time.Second})
	}
	data, err := readUserData(resp.Body)
	if err != nil {
		return nil, nil, fmt.Errorf("%s: %w", what, err)
	}
	return data, resp.Header, nil
}

// await repeats an exchange until it succeeds, is refused for good, or patience runs out.
// Silence is polled briskly, since it means that the network is still coming up.
// A service that answers may be throttling, and gets ever longer pauses.
func (s *service) await(ctx context.Context, exchange func(base string) error) error {
	deadline, backoff := time.Now().Add(s.Patience), 3*s.Poll
	for {
		err := exchange(s.bases[0])
		if err == nil {
			return nil
		}
		pause := s.Poll
		if errors.As(err, new(silentError)) {
			// A refusal by another address is not final: it may be switched off, and the first yet to come up.
			for _, base := range s.bases[1:] {
				other := exchange(base)
				if other == nil {
					s.bases = []string{base}
					return nil
				}
				err = fmt.Errorf("%w; %w", err, other)
				if !errors.As(other, new(silentError)) {
					pause = 3 * s.Poll
				}
			}
		} else {
			pause, backoff = backoff, min(2*backoff, 20*s.Poll)
			if status := (*statusError)(nil); errors.As(err, &status) {
				if !s.passes(status.code) {
					return fault.New(fault.Metadata, "%s refuses: %w", s.name, err).WithHint(s.refusedHint)
				}
				pause = max(pause, min(status.retryAfter, time.Minute))
			}
		}
		if err := sleep(ctx, pause); err != nil {
			return err
		}
		if time.Now().After(deadline) {
			return fault.Retryable(fault.Metadata, "ask %s: %w", s.name, err).
				WithHint("check the link and the DHCP lease with \"networkctl status eth0\", and that no firewall blocks that address")
		}
	}
}

func (s *service) passes(code int) bool {
	always := []int{http.StatusNotFound, http.StatusRequestTimeout, http.StatusTooManyRequests}
	return code >= 500 || slices.Contains(always, code) || slices.Contains(s.retried, code)
}

func sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-ctx.Done():
		return ctx.Err()
	case <-time.After(d):
		return nil
	}
}
