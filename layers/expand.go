package layers

import (
	"archive/tar"
	"cmp"
	"context"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/nodebake/nodebake/internal/build/apt"
	"github.com/nodebake/nodebake/internal/build/tree"
	"github.com/nodebake/nodebake/internal/cache"
)

// expander decompresses each package once, although the base and the mounter have most in common.
type expander struct {
	cache *cache.Cache
	// cores has room for as many packages as may be in work.
	cores  chan struct{}
	opened sync.Map

	mu   sync.Mutex
	dir  string
	once map[string]func() (*apt.Deb, error)
}

func newExpander(c *cache.Cache) *expander {
	return &expander{cache: c, cores: make(chan struct{}, runtime.GOMAXPROCS(0)), once: map[string]func() (*apt.Deb, error){}}
}

// open reads a package's control file, once.
func (x *expander) open(path string) (*apt.Deb, error) {
	get, _ := x.opened.LoadOrStore(path, sync.OnceValues(func() (*apt.Deb, error) { return apt.OpenDeb(path) }))
	return get.(func() (*apt.Deb, error))()
}

// folder returns where the packages go.
func (x *expander) folder() (_ string, err error) {
	x.mu.Lock()
	defer x.mu.Unlock()
	if x.dir == "" {
		x.dir, err = x.cache.TempDir("debs")
	}
	return x.dir, err
}

// expand returns copies of packages with their data uncompressed. The largest start first, so that the cores finish together.
func (x *expander) expand(ctx context.Context, debs []*apt.Deb) ([]*apt.Deb, error) {
	dir, err := x.folder()
	if err != nil {
		return nil, err
	}
	plain := make([]*apt.Deb, len(debs))
	var g errgroup.Group
	g.SetLimit(cap(x.cores) + 1)
	for _, d := range slices.SortedFunc(slices.Values(debs), func(a, b *apt.Deb) int { return cmp.Compare(b.Size(), a.Size()) }) {
		x.mu.Lock()
		if x.once[d.Path] == nil {
			// The file in the cache is named by its digest, which tells two versions apart.
			name := fmt.Sprintf("%s_%.8s.deb", filepath.Base(d.Package), filepath.Base(d.Path))
			x.once[d.Path] = sync.OnceValues(func() (*apt.Deb, error) {
				x.cores <- struct{}{}
				defer func() { <-x.cores }()
				return d.Expand(ctx, filepath.Join(dir, name))
			})
		}
		get := x.once[d.Path]
		x.mu.Unlock()
		g.Go(func() (err error) {
			plain[slices.Index(debs, d)], err = get()
			return err
		})
	}
	return plain, g.Wait()
}

// release removes the copies.
func (x *expander) release() {
	if dir := x.dir; dir != "" {
		x.cache.Meanwhile(func() { _ = os.RemoveAll(dir) })
	}
	x.dir = ""
	clear(x.once)
}

// addPackageFiles adds packages' files as they are, without manuals and translations.
func addPackageFiles(out *tree.Builder, debs []*apt.Deb) error {
	unwanted := regexp.MustCompile(`^(\./)?usr/share/(doc|man|info|locale|lintian)/.`)
	licence := regexp.MustCompile(`^(\./)?usr/share/doc/[^/]+/copyright$`)
	// base-files comes first: it holds the links from /bin and /lib into /usr.
	for _, d := range slices.SortedStableFunc(slices.Values(debs), baseFilesFirst) {
		err := d.Files(func(h *tar.Header, content io.Reader) error {
			if unwanted.MatchString(h.Name) && (h.Typeflag != tar.TypeReg || !licence.MatchString(h.Name)) {
				return nil
			}
			return out.AddTarEntry(h, content)
		})
		if err != nil {
			return err
		}
	}
	return nil
}
