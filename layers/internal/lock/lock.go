// Package lock pins a recipe's remote inputs: the runtime's versions, downloads, packages and container images.
// It also copies them into a mirror.
package lock

import (
	"context"
	"runtime"
	"strings"

	"github.com/nodebake/nodebake/internal/build/oci"
	"github.com/nodebake/nodebake/internal/fetch"
	"github.com/nodebake/nodebake/layers/internal/debian"
	"github.com/nodebake/nodebake/layers/internal/debian/install"
	"github.com/nodebake/nodebake/layers/internal/download"
	"github.com/nodebake/nodebake/layers/internal/emulator"
	"github.com/nodebake/nodebake/layers/internal/plan"
	"github.com/nodebake/nodebake/layers/internal/remotecache"
	"github.com/nodebake/nodebake/manifests"
)

// Update returns a new lock for a plan's recipe. It keeps every pin of the plan's lock that still
// matches the recipe, unless refresh says otherwise, and so needs no network when nothing has changed.
func Update(ctx context.Context, p plan.Plan, refresh Refresh, o fetch.Options) (*manifests.Lock, error) {
	pol := newPolicy(p, refresh)
	pol.offline = o.Offline
	// From here on p has the new lock, so that each part can use the pins of those before it.
	lock := &manifests.Lock{APIVersion: manifests.APIVersion, Kind: manifests.KindLock}
	p.Lock = lock
	p, err := pinFrom(ctx, p, pol, o)
	if err != nil {
		return nil, err
	}
	apt, err := debian.NewClient(p, o)
	if err != nil {
		return nil, err
	}
	// A new lock will run kubeadm, after long downloads.
	if len(pol.old.Kubernetes) == 0 && !refresh.Frozen {
		if err := emulator.Check(ctx, p, o.Cache); err != nil {
			return nil, err
		}
	}
	downloads := download.New(p, o)
	installer := install.New(apt, o.Cache, remotecache.New(remotecache.Config{}, o), emulator.New(p, o), o.Log)

	lock.Runtime, err = pinRuntime(p, pol, o.Log)
	if err != nil {
		return nil, err
	}
	lock.Downloads, err = pinDownloads(ctx, p, pol, downloads)
	if err != nil {
		return nil, err
	}
	debs, err := debian.LocalDebs(ctx, p.Recipe, o.Cache, downloads)
	if err != nil {
		return nil, err
	}
	lock.Base, err = pinPackages(ctx, "base", debian.BaseSet(p, apt.Config(), debs), pol.old.Base, pol, apt)
	if err != nil {
		return nil, err
	}
	if err := describeFrom(p, debs, o); err != nil {
		return nil, err
	}
	if p.Recipe.Mounter {
		lock.Mounter, err = pinPackages(ctx, "mounter", debian.MounterSet(apt.Config()), pol.old.Mounter, pol, apt)
		if err != nil {
			return nil, err
		}
	}
	lock.Emulator, err = pinEmulator(ctx, p, pol, runtime.GOARCH, o)
	if err != nil {
		return nil, err
	}
	lock.Kubernetes, err = pinImageLists(ctx, p, pol, downloads, installer)
	if err != nil {
		return nil, err
	}
	lock.Images, err = pinImages(ctx, p, pol, oci.New(o))
	if err != nil {
		return nil, err
	}

	if len(pol.omitted) > 0 {
		o.Log.Warn("the lock lacks what this release of nodebake builds in, so the image goes without: " +
			strings.Join(pol.omitted, ", ") + "; locking the recipe again adds just that")
	}
	if len(pol.blocked) > 0 {
		o.Log.Warn("these packages have a fix and stay, because their newest version conflicts with the recipe: " +
			strings.Join(pol.blocked, ", "))
	}
	return lock, pol.checkNames()
}
