package install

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

// unpacker opens and decompresses each package once, although the base and the mounter have most in common.
type unpacker struct {
	cache *cache.Cache
	// slots limits how many packages are decompressed at a time.
	slots chan struct{}

	opened   memo[*apt.Deb]
	unpacked memo[unpacked]

	mu      sync.Mutex
	tempDir string
}

func newUnpacker(c *cache.Cache) *unpacker {
	return &unpacker{cache: c, slots: make(chan struct{}, runtime.GOMAXPROCS(0))}
}

// memo keeps a result for each package's file. It keeps no error, which may be only one caller's cancellation.
type memo[T any] struct{ slots sync.Map }

type memoSlot[T any] struct {
	mu     sync.Mutex
	result *T
}

func (m *memo[T]) get(file string, do func() (T, error)) (T, error) {
	stored, _ := m.slots.LoadOrStore(file, &memoSlot[T]{})
	slot := stored.(*memoSlot[T])
	slot.mu.Lock()
	defer slot.mu.Unlock()
	if slot.result != nil {
		return *slot.result, nil
	}
	result, err := do()
	if err == nil {
		slot.result = &result
	}
	return result, err
}

// digestOf returns a package's SHA-256, by which the cache names its file.
func digestOf(d *apt.Deb) string { return filepath.Base(d.Path) }

// open reads a package's control file.
func (u *unpacker) open(file string) (*apt.Deb, error) {
	return u.opened.get(file, func() (*apt.Deb, error) { return apt.OpenDeb(file) })
}

// unpack returns the cached tree of each package.
func (u *unpacker) unpack(ctx context.Context, debs []*apt.Deb) ([]unpacked, error) {
	return largestFirst(ctx, debs, func(d *apt.Deb) (unpacked, error) {
		return u.unpacked.get(d.Path, func() (unpacked, error) {
			defer u.takeSlot()()
			return unpack(ctx, u.cache, d)
		})
	})
}

// expand returns temporary copies of packages with their data uncompressed.
func (u *unpacker) expand(ctx context.Context, debs []*apt.Deb) ([]*apt.Deb, error) {
	dir, err := u.dir()
	if err != nil {
		return nil, err
	}
	return largestFirst(ctx, debs, func(d *apt.Deb) (*apt.Deb, error) {
		defer u.takeSlot()()
		return d.Expand(ctx, filepath.Join(dir, fmt.Sprintf("%s_%.8s.deb", filepath.Base(d.Package), digestOf(d))))
	})
}

func (u *unpacker) takeSlot() (release func()) {
	u.slots <- struct{}{}
	return func() { <-u.slots }
}

// largestFirst returns the result of do for each package. The largest start first, so that the cores finish together.
func largestFirst[T any](ctx context.Context, debs []*apt.Deb, do func(*apt.Deb) (T, error)) ([]T, error) {
	results := make([]T, len(debs))
	g, ctx := errgroup.WithContext(ctx)
	g.SetLimit(runtime.GOMAXPROCS(0) + 1)
	for _, d := range slices.SortedFunc(slices.Values(debs), func(a, b *apt.Deb) int { return cmp.Compare(b.Size(), a.Size()) }) {
		g.Go(func() (err error) {
			if ctx.Err() != nil {
				return context.Cause(ctx)
			}
			results[slices.Index(debs, d)], err = do(d)
			return err
		})
	}
	return results, g.Wait()
}

// dir returns the directory of the copies.
func (u *unpacker) dir() (_ string, err error) {
	u.mu.Lock()
	defer u.mu.Unlock()
	if u.tempDir == "" {
		u.tempDir, err = u.cache.TempDir("debs")
	}
	return u.tempDir, err
}

// cleanup removes the copies in the background.
func (u *unpacker) cleanup() {
	u.mu.Lock()
	defer u.mu.Unlock()
	if dir := u.tempDir; dir != "" {
		u.cache.Go(func() { _ = os.RemoveAll(dir) })
	}
	u.tempDir = ""
}
