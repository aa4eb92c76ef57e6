package imagestore

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/nodebake/nodebake/internal/build/oci"
	"github.com/nodebake/nodebake/internal/cache"
	fakeregistry "github.com/nodebake/nodebake/internal/fake/registry"
	"github.com/nodebake/nodebake/internal/fetch"
)

// TestMain lets the test binary stand in for a build, "bake CACHE REF", and
// keeps the tests away from the Docker config of whoever runs them.
func TestMain(m *testing.M) {
	for _, name := range []string{"HOME", "DOCKER_CONFIG", "REGISTRY_AUTH_FILE", "XDG_RUNTIME_DIR", "XDG_CONFIG_HOME"} {
		fakeregistry.Check(os.Setenv(name, "/nonexistent"))
	}
	if len(os.Args) == 4 && os.Args[1] == "bake" {
		fmt.Print(bake(context.Background(), fakeregistry.Must(cache.Open(os.Args[2])), os.Args[3]).fingerprint())
		return
	}
	m.Run()
}

func bake(ctx context.Context, c *cache.Cache, ref string) store {
	client := oci.New(fetch.Options{Cache: c})
	img := fakeregistry.Must(client.Open(ctx, fakeregistry.Must(client.Resolve(ctx, ref, "amd64")), "amd64"))
	return fakeregistry.Must(build(ctx, c, Options{}, Image{Image: img}))
}

func TestBuildsShareAColdCacheWhileOneIsKilled(t *testing.T) {
	content := strings.Repeat("content ", 10000)
	slow, midway := fakeregistry.Plain(fakeregistry.Dir("d", 0o700), fakeregistry.File("d/a", content)), make(chan struct{})
	var downloads atomic.Int64
	reg := fakeregistry.NewRegistry(t, func(w http.ResponseWriter, r *http.Request, registry http.Handler) {
		if !strings.HasSuffix(r.URL.Path, fakeregistry.Digest(slow)) {
			registry.ServeHTTP(w, r)
			return
		}
		data := fakeregistry.Must(io.ReadAll(fakeregistry.Must(slow.Compressed())))
		if downloads.Add(1) > 1 {
			http.ServeContent(w, r, "", time.Time{}, bytes.NewReader(data))
			return
		}
		_, _ = w.Write(data[:len(data)/2])
		w.(http.Flusher).Flush()
		close(midway)
		<-r.Context().Done()
	})
	ref, dir := reg.Add("app:1", amd64(slow, fakeregistry.Gzip(fakeregistry.File("d/b", content)), fakeregistry.Zstd(fakeregistry.File("c", content)))), t.TempDir()
	start := func() *exec.Cmd {
		cmd := exec.CommandContext(t.Context(), os.Args[0], "bake", dir, ref)
		cmd.Stdout, cmd.Stderr = &bytes.Buffer{}, os.Stderr
		fakeregistry.Check(cmd.Start())
		return cmd
	}

	victim := start()
	select {
	case <-midway:
	case <-time.After(time.Minute):
		t.Fatal("the first build never asked for the layer")
	}
	survivors := []*exec.Cmd{start(), start(), start()}
	fakeregistry.Check(victim.Process.Kill())
	_ = victim.Wait()
	for _, cmd := range survivors {
		if err := cmd.Wait(); err != nil {
			t.Fatal(err)
		}
	}
	if n := downloads.Load(); n != 2 {
		t.Errorf("the layer was asked for %d times", n)
	}
	alone := bake(t.Context(), fakeregistry.Cache(t, t.TempDir()), ref)
	for _, cmd := range survivors {
		if fmt.Sprint(cmd.Stdout) != alone.fingerprint() {
			t.Error("a survivor's store differs from that of a build on its own")
		}
	}
	for id, shared := 1, bake(t.Context(), fakeregistry.Cache(t, dir), ref); id <= 3; id++ {
		if shared.listing(id) != alone.listing(id) {
			t.Errorf("snapshot %d has other content in the shared cache", id)
		}
	}
}
