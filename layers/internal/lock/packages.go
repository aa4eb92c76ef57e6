package lock

import (
	"context"

	"github.com/nodebake/nodebake/internal/build/apt"
	"github.com/nodebake/nodebake/layers/internal/debian"
	"github.com/nodebake/nodebake/manifests"
)

// packagePinner pins the packages of root file systems.
type packagePinner struct {
	policy  *policy
	apt     *apt.Client
	offline bool
}

// pin keeps the old pins of a set if they match the recipe, and else has apt change as few as it can.
// part is the set's name in Refresh.Names, and its field in the recipe.
func (pp packagePinner) pin(ctx context.Context, part string, set debian.Set, old manifests.LockedPackages,
) (manifests.LockedPackages, error) {
	pol, cni := pp.policy, pp.apt.Config().Release.Runtime.CNI.Package
	update := debian.Update{All: pol.requested(part)}
	for _, p := range old.Packages {
		if pol.requested(p.Name) || p.Name == cni && pol.requested("cni") {
			update.Names = append(update.Names, p.Name)
		}
	}
	keep, err := pol.keep(set.IsLockedBy(old), part, part)
	if err != nil {
		return old, err
	}
	missing := set.Missing(old)
	if keep && len(update.Names) == 0 && (len(missing) == 0 || pol.refresh.Frozen || pp.offline) {
		for _, name := range missing {
			pol.omitted = append(pol.omitted, name+" ("+part+")")
		}
		return old, nil
	}
	pins, err := set.Resolve(ctx, pp.apt, old, update)
	if err != nil {
		return old, debian.LocateError(pol.recipe, part, err)
	}
	for _, p := range pins.Packages {
		pol.requested(p.Name) // a user may name a package as it is added
	}
	return pins, nil
}
