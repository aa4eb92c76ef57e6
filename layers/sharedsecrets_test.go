package layers

import (
	"bytes"
	"crypto/md5"
	"fmt"
	"log/slog"
	"strings"
	"testing"

	"github.com/nodebake/nodebake/internal/build/bake"
	"github.com/nodebake/nodebake/internal/build/tree"
	fakeregistry "github.com/nodebake/nodebake/internal/fake/registry"
	"github.com/nodebake/nodebake/internal/fetch"
)

func TestLayerWithASecretIsNotShared(t *testing.T) {
	t.Setenv("DOCKER_CONFIG", t.TempDir())
	host, _ := fakeregistry.Distribution(t)
	der, armoured := testKey()
	packaged := text("/var/lib/dpkg/info/p.md5sums", fmt.Sprintf("%x  usr/share/p/test.pem\n", md5.Sum([]byte(armoured))))
	for name, c := range map[string]struct {
		file   tree.Entry
		shared bool
	}{
		"PEM":      {text("/etc/app/key", armoured), false},
		"DER":      {text("/var/lib/app/key", der), false},
		"password": {text("/etc/shadow", "ops:$y$j9T$0123456789abcdef:1::\n"), false},
		"packaged": {text("/usr/share/p/test.pem", armoured), true},
	} {
		var log bytes.Buffer
		var hit bool
		for range 2 { // machines
			s := newSharedCache(bake.Input{
				Shared: bake.Shared{From: []string{host + "/cache"}, To: host + "/cache", Layers: []string{"run"}},
				Fetch:  fetch.Options{Cache: fakeregistry.Cache(t, t.TempDir()), Log: slog.New(slog.NewTextHandler(&log, nil))},
			})
			var err error
			_, hit, err = s.tree(t.Context(), "run", name, func(b *tree.Builder) error { return b.AddAll(c.file, packaged) })
			must(t, err)
		}
		if hit != c.shared || strings.Contains(log.String(), c.file.Path+" holds") == c.shared {
			t.Errorf("%s: shared is %t, with the log %s", name, hit, &log)
		}
	}
}
