package builder

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"

	"github.com/nodebake/nodebake/internal/atomicfile"
	"github.com/nodebake/nodebake/internal/build/bake"
	"github.com/nodebake/nodebake/internal/limit"
	"github.com/nodebake/nodebake/layers"
	"github.com/nodebake/nodebake/manifests"
)

// LockOptions are the settings of Lock.
type LockOptions struct {
	Options
	// UpdateAll pins everything anew. Update does so for some parts of the lock
	// (base, mounter, containerd, runc, cni, kubernetes, images, files), images or downloads.
	// The name of a package moves that package and what it needs, and no other.
	UpdateAll bool
	Update    []string
	// Compared, if set, gets what has changed in the lock. Where there was none, all of it is added.
	Compared func(*Differences)
}

// Lock pins every remote input of a recipe, keeping the pins in o.LockFile that
// still answer it, and stores the lock there. changed says whether the file had to be written.
func Lock(ctx context.Context, recipe *manifests.Recipe, o LockOptions) (lock *manifests.Lock, changed bool, err error) {
	defer func() { err = o.explain(ctx, err) }()
	in, err := o.start(recipe)
	if err != nil {
		return nil, false, err
	}
	defer in.Fetch.Cache.Close()
	old, _ := readLock(o.LockFile) // refreshLock says what is wrong with it
	lock, changed, err = refreshLock(ctx, in, o.LockFile, bake.Refresh{All: o.UpdateAll, Names: o.Update})
	if err == nil && o.Compared != nil {
		o.Compared(diffLocks(o.LockFile, cmp.Or(old, &manifests.Lock{}), lock))
	}
	return lock, changed, err
}

func refreshLock(ctx context.Context, in bake.Input, file string, refresh bake.Refresh) (lock *manifests.Lock, changed bool, err error) {
	if in.Lock, err = readLock(file); err != nil {
		return nil, false, fmt.Errorf("%s: %w; restore it, or delete it to pin everything anew", file, err)
	}
	if in.Lock == nil && refresh.Frozen {
		return nil, false, fmt.Errorf("--locked needs the lock %s, which does not exist; run \"nodebake lock\"", file)
	}
	if lock, err = layers.Lock(ctx, in, refresh); err != nil || refresh.Frozen || file == "" {
		return lock, false, err
	}
	data, err := lock.Marshal()
	if err != nil {
		return nil, false, err
	}
	if in.Lock != nil {
		if old, _ := in.Lock.Marshal(); bytes.Equal(old, data) {
			return lock, false, nil
		}
	}
	return lock, true, atomicfile.Replace(file, data)
}

// readLock returns nil if there is no lock.
func readLock(file string) (*manifests.Lock, error) {
	data, err := limit.ReadFile(file)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	lock, err := manifests.ParseLock(data)
	if err != nil {
		return nil, err
	}
	return lock, nil
}
