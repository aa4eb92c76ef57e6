package fetch

import (
	"bytes"
	"context"
	"io"
	"net/http"
	"strings"
	"testing"
	"testing/synctest"
	"time"
)

// slowTaker is a server that takes a byte of the body after each pause, and then replies.
type slowTaker struct{ pause time.Duration }

func (s slowTaker) RoundTrip(req *http.Request) (*http.Response, error) {
	for {
		select {
		case <-req.Context().Done():
			return nil, context.Cause(req.Context())
		case <-time.After(s.pause):
		}
		if _, err := req.Body.Read(make([]byte, 1)); err == io.EOF {
			return &http.Response{StatusCode: http.StatusAccepted, Body: http.NoBody}, nil
		}
	}
}

func TestUploadStallsOnlyWhenNothingIsTaken(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		upload := func(pause time.Duration) error {
			req, err := http.NewRequestWithContext(t.Context(), http.MethodPatch, "http://registry.test/", bytes.NewReader(make([]byte, 100)))
			if err != nil {
				return err
			}
			resp, err := (&stallDetector{next: slowTaker{pause}, stall: 20 * time.Second}).RoundTrip(req)
			if err != nil {
				return err
			}
			return resp.Body.Close()
		}
		if err := upload(time.Second); err != nil {
			t.Errorf("a steady upload: %v", err)
		}
		if err := upload(time.Minute); err == nil || !strings.Contains(err.Error(), "stalled") {
			t.Errorf("an upload that stands still: %v", err)
		}
	})
}
