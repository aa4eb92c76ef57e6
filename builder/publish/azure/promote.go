package azure

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore/arm"

	"github.com/nodebake/nodebake/builder/publish"
	"github.com/nodebake/nodebake/builder/publish/internal/validate"
)

// Promote includes a version in latest, and then excludes the higher ones. It takes an ID,
// GALLERY/DEFINITION/VERSION in the resource group, or DEFINITION/VERSION in Gallery.
func (c Catalog) Promote(ctx context.Context, imageID string, o publish.Common) (*publish.Promotion, error) {
	id, err := c.locate(imageID)
	if err != nil {
		return nil, err
	}
	s, err := c.open(o, "")
	if err != nil {
		return nil, err
	}
	defer s.close()
	return promotion{definition: s.definition(id.Parent.Name), target: id.Name}.run(ctx)
}

// locate returns the ID of a version, and points the settings at its gallery.
func (c *Catalog) locate(image string) (*arm.ResourceID, error) {
	if !strings.HasPrefix(image, "/") {
		if err := c.completeInAnyRegion(); err != nil {
			return nil, err
		}
		if strings.Count(image, "/") == 1 {
			if err := galleryRule.Required("Gallery", "gallery", c.Gallery); err != nil {
				return nil, err
			}
			image = c.Gallery + "/" + image
		}
	}
	id, err := c.resolve("", "image", versionKind, image)
	if err != nil {
		return nil, err
	}
	gallery := id.Parent.Parent.Name
	if !strings.EqualFold(cmp.Or(c.Gallery, gallery), gallery) {
		return nil, validate.Errorf("Gallery", "the image is in the gallery %s, and not in %s", gallery, c.Gallery)
	}
	c.Subscription, c.ResourceGroup, c.Gallery = id.SubscriptionID, id.ResourceGroupName, gallery
	return id, versionRule.Required("", "version", id.Name)
}

// promotion makes the version with the name target the latest.
type promotion struct {
	definition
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
		Cloud: cloudName, ID: p.versionID(p.target), Name: p.name + "/" + p.target, Family: p.name, Latest: p.definitionID(),
	}
	regions := regionsOf(f[f.index(p.target)])
	if previous := f.latest(regions[0]); previous != nil {
		result.Previous = p.versionID(value(previous.Name))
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
func (p promotion) plan(ctx context.Context) (f family, steps []step, err error) {
	if f, err = p.readSettled(ctx); err != nil {
		return nil, nil, err
	}
	i := f.index(p.target)
	if i < 0 {
		return nil, nil, fmt.Errorf("there is no image version %s", p.versionID(p.target))
	}
	target := f[i]
	if err := p.checkTarget(target); err != nil {
		return nil, nil, err
	}
	regions := regionsOf(target)
	isIncluded := !slices.ContainsFunc(regions, func(region string) bool { return !isIncludedIn(target, region) })
	if !isIncluded || isWithheld(target) || hasFailedUpdate(target) {
		steps = append(steps, step{version: p.target})
	}
	for _, higher := range slices.Backward(f[:i]) {
		name := value(higher.Name)
		contested := slices.DeleteFunc(readyRegions(higher), func(region string) bool { return !isIncludedIn(higher, region) })
		if len(contested) == 0 && (!isOurs(higher) || !hasFailedUpdate(higher)) {
			continue
		}
		if !isOurs(higher) {
			return nil, nil, fmt.Errorf("the version %s would stay the latest of %s, and nodebake did not publish it: exclude it from latest first",
				name, p.name)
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
func (p promotion) readSettled(ctx context.Context) (f family, err error) {
	var announced string
	err = p.Wait(ctx, "the versions of "+p.name+" to be ready", operationTimeout, func() (bool, error) {
		if f, err = p.readFamily(ctx); err != nil {
			return true, err
		}
		for _, v := range f[:f.index(p.target)+1] {
			s, name := versionState(v), value(v.Name)
			if s.settled() || s.deleting() || s.creating() && (name == p.target || isExcluded(v)) {
				continue
			}
			if name != announced {
				p.Log.Warn("waiting for another change to the image definition", "version", name, "state", s.provisioning)
				announced = name
			}
			return false, nil
		}
		return true, nil
	})
	return f, err
}

// checkTarget accepts a version whose last update has failed, as long as all its replicas work.
func (p promotion) checkTarget(v *imageVersion) error {
	if !isOurs(v) {
		return fmt.Errorf("nodebake did not publish the image version %s: it has no tag %s", p.versionID(p.target), publish.DigestTag)
	}
	if unready := unreadyRegions(v); len(unready) > 0 {
		return fmt.Errorf("the image version %s is not ready in %s: its state is %s",
			p.versionID(p.target), strings.Join(unready, ", "), versionState(v).provisioning)
	}
	return nil
}

func (p promotion) apply(ctx context.Context, s step) error {
	return p.version(s.version).update(ctx, func(v *imageVersion) (bool, error) {
		if !isOurs(v) {
			return false, fmt.Errorf("%s: it is no longer an image of nodebake's", s)
		}
		changed := setExcluded(v, s.exclude)
		if isWithheld(v) && (changed || !s.exclude) {
			changed = setState(v, publish.Available)
		}
		return changed || hasFailedUpdate(v), nil
	})
}

// warnOfOtherRegions names the regions that the target is not in, where a lower version stays the latest.
func (p promotion) warnOfOtherRegions(f family, regions []string) {
	for _, v := range f {
		for _, region := range regionsOf(v) {
			if !slices.Contains(regions, region) && f.latest(region) == v {
				p.Log.Warn("the image is not in "+region+", where another version stays the latest", "version", value(v.Name))
			}
		}
	}
}
