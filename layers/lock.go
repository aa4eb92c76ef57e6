package layers

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/nodebake/nodebake/internal/build/bake"
	"github.com/nodebake/nodebake/internal/usage"
	"github.com/nodebake/nodebake/manifests"
)

// Lock returns a lock that answers the recipe. It keeps every pin of in.Lock
// that still does, unless refresh says otherwise, and so needs no network when
// nothing has changed.
func Lock(ctx context.Context, in bake.Input, refresh bake.Refresh) (*manifests.Lock, error) {
	k := &locker{old: in.Lock, refresh: refresh, seen: map[string]bool{}}
	if k.old == nil {
		k.old = &manifests.Lock{}
	}
	in.Lock = &manifests.Lock{APIVersion: manifests.APIVersion, Kind: manifests.KindLock}
	var err error
	if k.baker, err = newBaker(in); err != nil {
		return nil, err
	}
	// Each step may use the pins of those before it.
	for _, step := range []func(context.Context) error{
		k.lockRuntime, k.lockDownloads, k.lockTools, k.lockBase, k.lockMounter, k.lockImageLists, k.lockImages,
	} {
		if err := step(ctx); err != nil {
			return nil, err
		}
	}
	if len(k.lacking) > 0 {
		k.log.Warn(fmt.Sprintf("the lock lacks what this release of nodebake builds in, so the image goes without: %s; "+
			"\"nodebake lock\" adds just that", strings.Join(k.lacking, ", ")))
	}
	return k.lock, k.checkNames()
}

// locker fills in baker.lock.
type locker struct {
	*baker
	old     *manifests.Lock
	refresh bake.Refresh
	// lacking names what this release builds in, and the lock neither has nor may gain.
	lacking []string

	mu   sync.Mutex
	seen map[string]bool // the names that "lock --update" could have been given
}

// keeps decides whether an old pin stays. current says that it answers the
// recipe's field, and names are those by which a user may ask to update it.
func (k *locker) keeps(current bool, field string, names ...string) (bool, error) {
	asked := k.asked(names...)
	if !current && k.refresh.Frozen {
		return false, k.recipe.Errorf(field, "the lock does not cover this; run \"nodebake lock\", or build without --locked")
	}
	return current && !asked, nil
}

// asked reports whether the user wants a pin with one of these names updated.
func (k *locker) asked(names ...string) bool {
	k.mu.Lock()
	defer k.mu.Unlock()
	asked := k.refresh.All
	for _, name := range names {
		k.seen[name] = true
		asked = asked || slices.Contains(k.refresh.Names, name)
	}
	return asked
}

func (k *locker) checkNames() error {
	parts := []string{"base", "mounter", "containerd", "runc", "cni", "kubernetes", "images", "files"}
	for _, name := range k.refresh.Names {
		if !k.seen[name] && !slices.Contains(parts, name) {
			return &usage.Error{Message: fmt.Sprintf("the lock has nothing named %q to update; name an image, a package, a download, or one of: %s",
				name, strings.Join(parts, ", "))}
		}
	}
	return nil
}

// eachOf calls do for a few items at a time, and reports every failure in the items' order.
func eachOf[T any](ctx context.Context, items []T, do func(ctx context.Context, i int, item T) error) error {
	errs := make([]error, len(items))
	var g errgroup.Group
	g.SetLimit(4)
	for i, item := range items {
		g.Go(func() error {
			errs[i] = do(ctx, i, item)
			return nil
		})
	}
	_ = g.Wait()
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	return errors.Join(errs...)
}
