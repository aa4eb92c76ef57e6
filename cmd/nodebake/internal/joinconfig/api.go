package joinconfig

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"strings"
	"time"

	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
)

// api makes a few plain requests. client-go's typed clients would add minutes to a build.
type api struct {
	client *http.Client
	server string
	// ca is the kubeconfig's, if it has one.
	ca []byte
}

func connect(kubeconfig, context string) (*api, error) {
	rules := &clientcmd.ClientConfigLoadingRules{ExplicitPath: kubeconfig}
	config, err := clientcmd.NewNonInteractiveDeferredLoadingClientConfig(rules, &clientcmd.ConfigOverrides{CurrentContext: context}).ClientConfig()
	if clientcmd.IsEmptyConfig(err) {
		return nil, errors.New("it names no cluster; set its current-context, or give --context")
	}
	if err != nil {
		return nil, err
	}
	server, _, err := rest.DefaultServerUrlFor(config)
	if err != nil {
		return nil, err
	}
	a := &api{server: strings.TrimSuffix(server.String(), "/"), ca: config.CAData}
	if len(a.ca) == 0 && config.CAFile != "" {
		if a.ca, err = os.ReadFile(config.CAFile); err != nil {
			return nil, err
		}
	}
	// Long enough for a credential plugin that asks the user to log in.
	config.Timeout = 2 * time.Minute
	a.client, err = rest.HTTPClientFor(config)
	return a, err
}

// statusError is an error response of the API server.
type statusError struct {
	code    int
	Message string `json:"message"`
}

func (e *statusError) Error() string {
	return fmt.Sprintf("%d %s: %s", e.code, http.StatusText(e.code), e.Message)
}

func hasStatus(err error, code int) bool {
	status, ok := errors.AsType[*statusError](err)
	return ok && status.code == code
}

// do sends in, unless it is nil, and reads the answer into out, unless that is.
func (a *api) do(ctx context.Context, method, path string, in, out any) error {
	var body []byte
	if in != nil {
		var err error
		if body, err = json.Marshal(in); err != nil {
			return err
		}
	}
	req, err := http.NewRequestWithContext(ctx, method, a.server+path, bytes.NewReader(body))
	if err != nil {
		return err
	}
	req.Header.Set("Accept", "application/json")
	req.Header.Set("Content-Type", "application/json")
	resp, err := a.client.Do(req)
	if err != nil {
		return err
	}
	defer resp.Body.Close()
	if body, err = io.ReadAll(io.LimitReader(resp.Body, 4<<20)); err != nil {
		return err
	}
	if resp.StatusCode >= 300 {
		status := &statusError{code: resp.StatusCode}
		_ = json.Unmarshal(body, status) // a proxy's page has no message
		return status
	}
	if out == nil {
		return nil
	}
	return json.Unmarshal(body, out)
}

// put creates an object in a collection, or replaces the one of that name.
func (a *api) put(ctx context.Context, collection, name string, object any) error {
	err := a.do(ctx, http.MethodPost, collection, object, nil)
	if hasStatus(err, http.StatusConflict) {
		err = a.do(ctx, http.MethodPut, collection+"/"+name, object, nil)
	}
	return err
}

const (
	secrets    = "/api/v1/namespaces/kube-system/secrets"
	configMaps = "/api/v1/namespaces/kube-system/configmaps"
)

type metadata struct {
	Name            string  `json:"name"`
	UID             string  `json:"uid,omitempty"`
	OwnerReferences []owner `json:"ownerReferences,omitempty"`
}

type owner struct {
	APIVersion string `json:"apiVersion"`
	Kind       string `json:"kind"`
	Name       string `json:"name"`
	UID        string `json:"uid"`
}

type secret struct {
	Metadata   metadata          `json:"metadata"`
	Type       string            `json:"type,omitempty"`
	Data       map[string][]byte `json:"data,omitempty"`
	StringData map[string]string `json:"stringData,omitempty"`
}

type configMap struct {
	Data map[string]string `json:"data"`
}
