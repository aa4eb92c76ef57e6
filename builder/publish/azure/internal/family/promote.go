package family

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/nodebake/nodebake/builder/publish"
	"github.com/nodebake/nodebake/builder/publish/azure/internal/client"
	"github.com/nodebake/nodebake/builder/publish/azure/internal/gallery"
)

// Promote makes a version its definition's latest.
func Promote(ctx context.Context, d gallery.Definition, name string) (*publish.Promotion, error) {
	return promotion{Definition: d, target: name}.run(ctx)
}

// promotion makes the version with the name target the latest.
type promotion struct {
	gallery.Definition
	target string
}

// step is a change to one version.
type step struct {
	version string
	exclude bool
}

func (s step) String() string {
	if s.exclude {
		return "exclude the version " + s.version + " from latest"
	}
	return "include the version " + s.version + " in latest"
}

func (p promotion) run(ctx context.Context) (*publish.Promotion, error) {
	f, steps, err := p.plan(ctx)
	if err != nil {
		return nil, err
	}
	result := &publish.Promotion{
		Cloud: client.CloudName, ID: p.VersionID(p.target), Name: p.Name + "/" + p.target, Family: p.Name, Latest: p.DefinitionID(),
	}
	regions := gallery.RegionsOf(f[f.Index(p.target)])
	if previous := f.Latest(regions[0]); previous != nil {
		result.Previous = p.VersionID(value(previous.Name))
	}
	p.warnOfOtherRegions(f, regions)
	if p.DryRun {
		for _, step := range steps {
			p.Would("%s", step)
		}
		result.Plan = p.Plan()
		return result, nil
	}
	// Each step takes minutes, so the next is planned anew. The last plan, with no steps, is the confirmation.
	var done []step
	for len(steps) > 0 {
		next := steps[0]
		if slices.Contains(done, next) {
			return nil, fmt.Errorf("%s: the change has been undone, perhaps by another promotion", next)
		}
		if err := p.Task(next.String(), func() error { return p.apply(ctx, next) }); err != nil {
			return nil, err
		}
		done = append(done, next)
		if _, steps, err = p.plan(ctx); err != nil {
			return nil, err
		}
	}
	return result, nil
}

// plan returns the steps in an order that moves latest only once in each region: the highest version is excluded last.
func (p promotion) plan(ctx context.Context) (f gallery.Family, steps []step, err error) {
	if f, err = p.readSettled(ctx); err != nil {
		return nil, nil, err
	}
	i := f.Index(p.target)
	if i < 0 {
		return nil, nil, fmt.Errorf("there is no image version %s", p.VersionID(p.target))
	}
	target := f[i]
	if err := p.checkTarget(target); err != nil {
		return nil, nil, err
	}
	regions := gallery.RegionsOf(target)
	isIncluded := !slices.ContainsFunc(regions, func(region string) bool { return !gallery.IsIncludedIn(target, region) })
	if !isIncluded || gallery.IsWithheld(target) || gallery.HasFailedUpdate(target) {
		steps = append(steps, step{version: p.target})
	}
	for _, higher := range slices.Backward(f[:i]) {
		name := value(higher.Name)
		contested := slices.DeleteFunc(gallery.ReadyRegions(higher), func(region string) bool { return !gallery.IsIncludedIn(higher, region) })
		if len(contested) == 0 && (!gallery.IsOurs(higher) || !gallery.HasFailedUpdate(higher)) {
			continue
		}
		if !gallery.IsOurs(higher) {
			return nil, nil, fmt.Errorf("the version %s would stay the latest of %s, and nodebake did not publish it: exclude it from latest first",
				name, p.Name)
		}
		for _, region := range contested {
			if !slices.Contains(regions, region) {
				return nil, nil, fmt.Errorf("the version %s is not in %s, and so cannot replace %s there: publish it again with that target region",
					p.target, region, name)
			}
		}
		steps = append(steps, step{version: name, exclude: true})
	}
	return f, steps, nil
}

// readSettled waits for the updates of the target and of higher versions, and for a higher one that is about to be the latest.
func (p promotion) readSettled(ctx context.Context) (f gallery.Family, err error) {
	var announced string
	err = p.Wait(ctx, "the versions of "+p.Name+" to be ready", client.OperationTimeout, func() (bool, error) {
		if f, err = p.ReadFamily(ctx); err != nil {
			return true, err
		}
		for _, v := range f[:f.Index(p.target)+1] {
			s, name := gallery.VersionState(v), value(v.Name)
			if s.Settled() || s.Deleting() || s.Creating() && (name == p.target || gallery.IsExcluded(v)) {
				continue
			}
			if name != announced {
				p.Log.Warn("waiting for another change to the image definition", "version", name, "state", s.Provisioning)
				announced = name
			}
			return false, nil
		}
		return true, nil
	})
	return f, err
}

// checkTarget accepts a version whose last update has failed, as long as all its replicas work.
func (p promotion) checkTarget(v *gallery.ImageVersion) error {
	if !gallery.IsOurs(v) {
		return fmt.Errorf("nodebake did not publish the image version %s: it has no tag %s", p.VersionID(p.target), publish.DigestTag)
	}
	if unready := gallery.UnreadyRegions(v); len(unready) > 0 {
		return fmt.Errorf("the image version %s is not ready in %s: its state is %s",
			p.VersionID(p.target), strings.Join(unready, ", "), gallery.VersionState(v).Provisioning)
	}
	return nil
}

func (p promotion) apply(ctx context.Context, s step) error {
	return p.Version(s.version).Update(ctx, func(v *gallery.ImageVersion) (bool, error) {
		if !gallery.IsOurs(v) {
			return false, fmt.Errorf("%s: it is no longer an image of nodebake's", s)
		}
		changed := gallery.SetExcluded(v, s.exclude)
		if gallery.IsWithheld(v) && (changed || !s.exclude) {
			changed = gallery.SetState(v, publish.Available)
		}
		return changed || gallery.HasFailedUpdate(v), nil
	})
}

// warnOfOtherRegions names the regions that the target is not in, where a lower version stays the latest.
func (p promotion) warnOfOtherRegions(f gallery.Family, regions []string) {
	for _, v := range f {
		for _, region := range gallery.RegionsOf(v) {
			if !slices.Contains(regions, region) && f.Latest(region) == v {
				p.Log.Warn("the image is not in "+region+", where another version stays the latest", "version", value(v.Name))
			}
		}
	}
}
