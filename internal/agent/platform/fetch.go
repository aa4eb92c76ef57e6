package platform

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"net/url"
	"os"
	"strings"
	"time"

	"github.com/nodebake/nodebake/internal/agent/fault"
	"github.com/nodebake/nodebake/internal/safeurl"
)

const maxUserData = 16 << 20

// Load reads a node config that was named on the command line: a URL, or a
// file as this process sees it, whatever folder the agent works on.
func Load(ctx context.Context, source string) (UserData, error) {
	if IsURL(source) {
		data, err := get(ctx, source, http.ProxyFromEnvironment)
		return UserData{Data: data, Source: safeurl.Label(source)}, err
	}
	var data []byte
	f, err := os.Open(source)
	if err == nil {
		defer f.Close()
		data, err = readUserData(f)
	}
	if err != nil {
		return UserData{}, fault.New(fault.ConfigUnreadable, "read the node config: %w", safeurl.Error(err, source)).WithHint("give --config a file or an http or https URL")
	}
	return UserData{Data: data, Source: source}, nil
}

// IsURL reports whether s is meant as an http or https URL.
func IsURL(s string) bool {
	return strings.HasPrefix(s, "http://") || strings.HasPrefix(s, "https://")
}

var errTooLarge = fmt.Errorf("it is larger than %d MiB", maxUserData>>20)

func readUserData(r io.Reader) ([]byte, error) {
	data, err := io.ReadAll(io.LimitReader(r, maxUserData+1))
	if len(data) > maxUserData {
		return nil, errTooLarge
	}
	return data, err
}

// get fetches a small document once. For a 404 its error is fs.ErrNotExist.
func get(ctx context.Context, address string, proxy func(*http.Request) (*url.URL, error)) ([]byte, error) {
	failed := func(passing bool, err error) error {
		if withURL := (*url.Error)(nil); errors.As(err, &withURL) {
			err = safeurl.Error(withURL.Err, address, withURL.URL)
		}
		f := fault.New(fault.ConfigUnreadable, "fetch %s: %w", safeurl.Label(address), err)
		f.Retryable = passing
		return f.WithHint("check the URL, and that this machine can reach it")
	}
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, address, nil)
	if err != nil {
		return nil, failed(false, err)
	}
	client := http.Client{Timeout: 30 * time.Second, Transport: &http.Transport{Proxy: proxy, DisableKeepAlives: true}}
	resp, err := client.Do(req)
	if err != nil {
		return nil, failed(true, err)
	}
	defer resp.Body.Close()
	switch code := resp.StatusCode; {
	case code == http.StatusNotFound:
		// Whoever launched the machine may be yet to publish it.
		return nil, failed(true, fmt.Errorf("%s: %w", resp.Status, fs.ErrNotExist))
	case code != http.StatusOK:
		passing := code >= 500 || code == http.StatusTooManyRequests || code == http.StatusRequestTimeout
		return nil, failed(passing, errors.New(resp.Status))
	}
	data, err := readUserData(resp.Body)
	if err != nil {
		return nil, failed(!errors.Is(err, errTooLarge), err)
	}
	return data, nil
}
