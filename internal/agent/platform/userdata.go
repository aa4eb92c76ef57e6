package platform

import (
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/nodebake/nodebake/internal/agent/fault"
	"github.com/nodebake/nodebake/internal/limit"
	"github.com/nodebake/nodebake/internal/safeurl"
)

// UserData is what a machine was launched with, not yet unpacked or parsed.
type UserData struct {
	Data []byte
	// Source says where Data came from or, if it is empty, where it was looked for.
	Source string
	// Attributes are named values that come with the user data, such as GCE's kube-env.
	Attributes map[string][]byte
}

// Load reads the user data that --config names: a URL, or a file as this
// process sees it, whatever root directory the agent works on.
func Load(ctx context.Context, source string) (UserData, error) {
	if isURL(source) {
		data, err := download(ctx, source, http.ProxyFromEnvironment)
		return UserData{Data: data, Source: safeurl.Label(source)}, err
	}
	data, err := limit.ReadUserDataFile(source)
	if err != nil {
		return UserData{}, fault.New(fault.ConfigUnreadable, "read the node config: %w", safeurl.Error(err, source)).
			WithHint("give --config a file or an http or https URL")
	}
	return UserData{Data: data, Source: source}, nil
}

func isURL(s string) bool { return strings.HasPrefix(s, "http://") || strings.HasPrefix(s, "https://") }

// download makes one request for a small document. A 404 is a retryable fs.ErrNotExist,
// since whoever launched the machine may not have published the document yet.
func download(ctx context.Context, address string, proxy func(*http.Request) (*url.URL, error)) ([]byte, error) {
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, address, nil)
	if err != nil {
		return nil, downloadError(address, err, false)
	}
	client := http.Client{Timeout: 30 * time.Second, Transport: &http.Transport{Proxy: proxy, DisableKeepAlives: true}}
	resp, err := client.Do(req)
	if err != nil {
		return nil, downloadError(address, err, true)
	}
	defer resp.Body.Close()
	if resp.StatusCode == http.StatusNotFound {
		return nil, downloadError(address, fmt.Errorf("%s: %w", resp.Status, fs.ErrNotExist), true)
	}
	if resp.StatusCode != http.StatusOK {
		return nil, downloadError(address, errors.New(resp.Status), isRetryableStatus(resp.StatusCode))
	}
	data, err := limit.ReadUserData(resp.Body)
	if err != nil {
		return nil, downloadError(address, err, !errors.Is(err, limit.ErrUserData))
	}
	return data, nil
}

func downloadError(address string, cause error, retryable bool) error {
	if urlErr, ok := errors.AsType[*url.Error](cause); ok {
		cause = safeurl.Error(urlErr.Err, address, urlErr.URL)
	}
	err := fault.New(fault.ConfigUnreadable, "fetch %s: %w", safeurl.Label(address), cause)
	err.Retryable = retryable
	return err.WithHint("check the URL, and that this machine can reach it")
}

// decodeBase64 ignores white space. source names the text in an error.
func decodeBase64(source, text string) ([]byte, error) {
	data, err := base64.StdEncoding.DecodeString(strings.Join(strings.Fields(text), ""))
	if err != nil {
		return nil, fault.New(fault.BadConfig, "decode %s: %w", source, err).WithHint(`encode it with "base64 -w0"`)
	}
	return data, nil
}
