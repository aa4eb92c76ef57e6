package debian

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/nodebake/nodebake/internal/build/apt"
	"github.com/nodebake/nodebake/internal/cache"
)

// expander opens and decompresses each package once, although the base and the mounter have most in common.
type expander struct {
	cache *cache.Cache
	// slots limits how many packages are decompressed at a time.
	slots chan struct{}

	mu      sync.Mutex
	tempDir string
	// opened and expanded are by the path of a package's file.
	opened, expanded map[string]debFunc
}

type debFunc = func() (*apt.Deb, error)

func newExpander(c *cache.Cache) *expander {
	return &expander{
		cache: c, slots: make(chan struct{}, runtime.GOMAXPROCS(0)),
		opened: map[string]debFunc{}, expanded: map[string]debFunc{},
	}
}

// once calls do unless results already has a result for file.
func (x *expander) once(results map[string]debFunc, file string, do debFunc) (*apt.Deb, error) {
	x.mu.Lock()
	if results[file] == nil {
		results[file] = sync.OnceValues(do)
	}
	result := results[file]
	x.mu.Unlock()
	return result()
}

// open reads a package's control file.
func (x *expander) open(file string) (*apt.Deb, error) {
	return x.once(x.opened, file, func() (*apt.Deb, error) { return apt.OpenDeb(file) })
}

// dir returns the directory of the copies.
func (x *expander) dir() (_ string, err error) {
	x.mu.Lock()
	defer x.mu.Unlock()
	if x.tempDir == "" {
		x.tempDir, err = x.cache.TempDir("debs")
	}
	return x.tempDir, err
}

// expand returns copies of packages with their data uncompressed. The largest start first, so that the cores finish together.
func (x *expander) expand(ctx context.Context, debs []*apt.Deb) ([]*apt.Deb, error) {
	dir, err := x.dir()
	if err != nil {
		return nil, err
	}
	copies := make([]*apt.Deb, len(debs))
	var g errgroup.Group
	g.SetLimit(cap(x.slots) + 1)
	for _, d := range slices.SortedFunc(slices.Values(debs), func(a, b *apt.Deb) int { return cmp.Compare(b.Size(), a.Size()) }) {
		// The file in the cache is named by its digest, which tells two versions apart.
		name := fmt.Sprintf("%s_%.8s.deb", filepath.Base(d.Package), filepath.Base(d.Path))
		g.Go(func() (err error) {
			copies[slices.Index(debs, d)], err = x.once(x.expanded, d.Path, func() (*apt.Deb, error) {
				x.slots <- struct{}{}
				defer func() { <-x.slots }()
				return d.Expand(ctx, filepath.Join(dir, name))
			})
			return err
		})
	}
	return copies, g.Wait()
}

// cleanup removes the copies in the background.
func (x *expander) cleanup() {
	x.mu.Lock()
	defer x.mu.Unlock()
	if dir := x.tempDir; dir != "" {
		x.cache.Go(func() { _ = os.RemoveAll(dir) })
	}
	x.tempDir = ""
	clear(x.expanded)
}
