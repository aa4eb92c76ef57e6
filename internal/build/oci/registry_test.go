package oci

import (
	"bytes"
	"encoding/base64"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	ggcr "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/types"

	fakeregistry "github.com/nodebake/nodebake/internal/fake/registry"
	"github.com/nodebake/nodebake/internal/fetch"
)

// TestMain keeps the tests away from the Docker config of whoever runs them.
func TestMain(m *testing.M) {
	for _, name := range []string{"HOME", "DOCKER_CONFIG", "REGISTRY_AUTH_FILE", "XDG_RUNTIME_DIR", "XDG_CONFIG_HOME"} {
		fakeregistry.Check(os.Setenv(name, "/nonexistent"))
	}
	m.Run()
}

func dockerConfig(t *testing.T, config string) {
	dir := t.TempDir()
	fakeregistry.Check(os.WriteFile(filepath.Join(dir, "config.json"), []byte(config), 0o600))
	t.Setenv("DOCKER_CONFIG", dir)
}

func login(t *testing.T, host, password string) {
	dockerConfig(t, fmt.Sprintf(`{"auths": {%q: {"auth": %q}}}`, host, base64.StdEncoding.EncodeToString([]byte("me:"+password))))
}

func knowsPassword(r *http.Request) bool {
	user, password, _ := r.BasicAuth()
	return user == "me" && password == "s3cret"
}

func basicAuth(next fakeregistry.Front) fakeregistry.Front {
	return func(w http.ResponseWriter, r *http.Request, registry http.Handler) {
		if !knowsPassword(r) {
			w.Header().Set("WWW-Authenticate", `Basic realm="test"`)
			w.WriteHeader(http.StatusUnauthorized)
			return
		}
		next(w, r, registry)
	}
}

// tokenAuth hands out tokens for the repository app that last two seconds.
func tokenAuth(issued *atomic.Int64, next fakeregistry.Front) fakeregistry.Front {
	var expiry sync.Map
	return func(w http.ResponseWriter, r *http.Request, registry http.Handler) {
		until, known := expiry.Load(r.Header.Get("Authorization"))
		switch {
		case r.URL.Path == "/token" && knowsPassword(r) && r.FormValue("scope") == "repository:app:pull":
			token := fmt.Sprint("token", issued.Add(1))
			expiry.Store("Bearer "+token, time.Now().Add(2*time.Second))
			fmt.Fprintf(w, `{"token": %q, "expires_in": 2}`, token)
		case known && time.Now().Before(until.(time.Time)):
			next(w, r, registry)
		default:
			w.Header().Set("WWW-Authenticate", fmt.Sprintf(`Bearer realm="http://%s/token",service="test"`, r.Host))
			w.WriteHeader(http.StatusUnauthorized)
		}
	}
}

func passOn(w http.ResponseWriter, r *http.Request, registry http.Handler) { registry.ServeHTTP(w, r) }

func isBlob(r *http.Request) bool { return strings.Contains(r.URL.Path, "/blobs/") }

func TestTokensExpireDuringAPull(t *testing.T) {
	var issued atomic.Int64
	reg := fakeregistry.NewRegistry(t, tokenAuth(&issued, func(w http.ResponseWriter, r *http.Request, registry http.Handler) {
		if isBlob(r) {
			time.Sleep(250 * time.Millisecond)
		}
		registry.ServeHTTP(w, r)
	}))
	var layers []ggcr.Layer
	for i := range 10 {
		layers = append(layers, fakeregistry.Gzip(fakeregistry.File(fmt.Sprint(i), "")))
	}
	want := fakeregistry.Image("linux/amd64", layers...)
	ref := reg.Add("app:1", want)

	login(t, reg.Host, "wrong")
	wantError(t, resolveError(t, newClient(t, fetch.Options{}), ref), ref, "401", "docker login "+reg.Host)
	login(t, reg.Host, "s3cret")
	wantImage(t, pull(t, newClient(t, fetch.Options{}), ref), want)
	if issued.Load() < 2 {
		t.Errorf("only %d tokens were issued", issued.Load())
	}
}

func TestRedirectTakesNoCredentialsAlong(t *testing.T) {
	for name, auth := range map[string]func(fakeregistry.Front) fakeregistry.Front{
		"basic": basicAuth,
		"token": func(next fakeregistry.Front) fakeregistry.Front { return tokenAuth(new(atomic.Int64), next) },
	} {
		for _, challenge := range []string{`Basic realm="x"`, `Bearer realm="http://HOST/token"`} {
			t.Run(name+" then "+challenge[:6], func(t *testing.T) {
				second := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
					if got := r.Header.Get("Authorization"); got != "" || r.ContentLength > 0 {
						t.Errorf("the second server got %s %s with Authorization %q", r.Method, r.URL, got)
					}
					w.Header().Set("WWW-Authenticate", strings.ReplaceAll(challenge, "HOST", r.Host))
					w.WriteHeader(http.StatusUnauthorized)
				}))
				defer second.Close()
				reg := fakeregistry.NewRegistry(t, auth(func(w http.ResponseWriter, r *http.Request, registry http.Handler) {
					if isBlob(r) {
						http.Redirect(w, r, second.URL+"/blob?signature=s3cret", http.StatusTemporaryRedirect)
						return
					}
					registry.ServeHTTP(w, r)
				}))
				login(t, reg.Host, "s3cret")
				err := resolveError(t, newClient(t, fetch.Options{}), reg.Add("app:1", sample("linux/amd64", "x")))
				wantError(t, err, "redirected to "+second.Listener.Addr().String(), "401")
				if strings.Contains(err.Error(), "s3cret") {
					t.Errorf("the error holds a secret: %v", err)
				}
			})
		}
	}
}

func TestTooManyRequests(t *testing.T) {
	want := sample("linux/amd64", "x")
	// Only the case that measures the wait is made to wait.
	for where, after := range map[string]string{"/v2/": "0", "/token": "0", "/v2/app/manifests/1": "1", "/v2/app/blobs/" + fakeregistry.Must(want.ConfigName()).String(): "0"} {
		t.Run(where, func(t *testing.T) {
			var failures atomic.Int64
			auth := tokenAuth(new(atomic.Int64), passOn)
			reg := fakeregistry.NewRegistry(t, func(w http.ResponseWriter, r *http.Request, registry http.Handler) {
				if r.URL.Path == where && failures.Add(-1) >= 0 {
					w.Header().Set("Retry-After", after)
					w.WriteHeader(http.StatusTooManyRequests)
					return
				}
				auth(w, r, registry)
			})
			login(t, reg.Host, "s3cret")
			ref, start := reg.Add("app:1", want), time.Now()
			failures.Store(2)
			wantImage(t, pull(t, newClient(t, fetch.Options{}), ref), want)
			if after == "1" && time.Since(start) < 2*time.Second {
				t.Error("came back before the registry allowed it")
			}

			failures.Store(100)
			err := resolveError(t, newClient(t, fetch.Options{Retry: fetch.RetryPolicy{Attempts: 2}}), ref)
			wantError(t, err, ref, "429 Too Many Requests", "2 attempts")
			if failures.Load() != 98 {
				t.Errorf("asked %d times", 100-failures.Load())
			}
		})
	}
}

func TestLayerResumesThroughARedirect(t *testing.T) {
	data := fakeregistry.Tar(fakeregistry.File("a", "x"))
	var resumed atomic.Bool
	storage := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Range") == "bytes=1000-" {
			resumed.Store(true)
			http.ServeContent(w, r, "", time.Time{}, bytes.NewReader(data))
			return
		}
		_, _ = w.Write(data[:1000])
		w.(http.Flusher).Flush()
		<-r.Context().Done()
	}))
	defer storage.Close()
	layer := fakeregistry.Plain(fakeregistry.File("a", "x"))
	reg := fakeregistry.NewRegistry(t, func(w http.ResponseWriter, r *http.Request, registry http.Handler) {
		if strings.HasSuffix(r.URL.Path, fakeregistry.Digest(layer)) {
			registry = http.RedirectHandler(storage.URL, http.StatusTemporaryRedirect)
		}
		registry.ServeHTTP(w, r)
	})
	want := fakeregistry.Image("linux/amd64", layer)
	wantImage(t, pull(t, newClient(t, fetch.Options{Retry: fetch.RetryPolicy{Stall: time.Second}}), reg.Add("app:1", want)), want)
	if !resumed.Load() {
		t.Error("the layer was not resumed")
	}
}

func TestCredentialHelper(t *testing.T) {
	reg, want, bin := fakeregistry.NewRegistry(t, basicAuth(passOn)), sample("linux/amd64", "x"), t.TempDir()
	ref := reg.Add("app:1", want)
	wantError(t, resolveError(t, newClient(t, fetch.Options{}), ref), "docker login")

	dockerConfig(t, fmt.Sprintf(`{"credHelpers": {%q: "vault"}}`, reg.Host))
	t.Setenv("PATH", bin)
	wantError(t, resolveError(t, newClient(t, fetch.Options{}), ref), "docker-credential-vault")

	script := fmt.Sprintf(`#!/bin/sh
read -r host
[ "$1 $host" = "get %s" ] && echo '{"Username": "me", "Secret": "s3cret"}'
`, reg.Host)
	fakeregistry.Check(os.WriteFile(filepath.Join(bin, "docker-credential-vault"), []byte(script), 0o755))
	wantImage(t, pull(t, newClient(t, fetch.Options{}), ref), want)
}

// recorder stands in for the network.
type recorder struct{ urls []string }

func (r *recorder) RoundTrip(req *http.Request) (*http.Response, error) {
	r.urls = append(r.urls, req.URL.String())
	return nil, net.ErrClosed
}

func TestPlainHTTPOnlyOnLoopback(t *testing.T) {
	for ref, want := range map[string]string{
		"nginx":              "https://index.docker.io/v2/",
		"10.0.0.1:5000/app":  "https://10.0.0.1:5000/v2/",
		"127.0.0.1.test/app": "https://127.0.0.1.test/v2/",
		"localhost/app":      "https://localhost/v2/ http://localhost/v2/",
		"127.0.0.2:5000/app": "https://127.0.0.2:5000/v2/ http://127.0.0.2:5000/v2/",
	} {
		c, network := newClient(t, fetch.Options{}), &recorder{}
		s := c.session(fakeregistry.Must(parseRef(ref)))
		s.network = guard{next: network, loopback: s.loopback}
		if err := resolveError(t, c, ref); err == nil || strings.Join(network.urls, " ") != want {
			t.Errorf("%s led to %q (%v), want %s", ref, network.urls, err, want)
		}
	}
}

func TestDistributionRegistry(t *testing.T) {
	host, _ := fakeregistry.Distribution(t)
	want := sample("linux/amd64", "x")
	for tag, what := range map[string]interface {
		remote.Taggable
		Digest() (ggcr.Hash, error)
	}{
		"oci":          want,
		"oci-index":    fakeregistry.Index(sample("linux/arm64", "y"), want),
		"docker":       mutate.MediaType(want, types.DockerManifestSchema2),
		"docker-index": mutate.IndexMediaType(fakeregistry.Index(mutate.MediaType(want, types.DockerManifestSchema2)), types.DockerManifestList),
	} {
		ref := host + "/team/app:" + tag
		fakeregistry.Push(ref, what)
		img := pull(t, newClient(t, fetch.Options{}), ref)
		wantImage(t, img, want)
		if img.Digest != fakeregistry.Digest(what) {
			t.Errorf("%s resolves to %s, want %s", ref, img.Digest, fakeregistry.Digest(what))
		}
	}
	wantError(t, resolveError(t, newClient(t, fetch.Options{}), host+"/team/none:1"), "team/none:1", "404")
}
