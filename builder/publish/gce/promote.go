package gce

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"net/http"
	"slices"

	"google.golang.org/api/compute/v1"

	"github.com/nodebake/nodebake/builder/publish"
	"github.com/nodebake/nodebake/builder/publish/internal/job"
	"github.com/nodebake/nodebake/builder/publish/internal/validate"
)

// promotion makes a family resolve to an image.
type promotion struct {
	*client
	image  *compute.Image
	family string
	// previous is what the family resolved to at the start, or nil.
	previous *compute.Image
	// newer are the images that would win over image, in the order in which they are deprecated.
	newer []*compute.Image
}

func (c *client) promote(ctx context.Context, name, family string) (*publish.Promotion, error) {
	p, err := c.planPromotion(ctx, name, family)
	if err != nil {
		return nil, err
	}
	if err := p.run(ctx); err != nil {
		return nil, err
	}
	result := &publish.Promotion{
		Cloud: cloudName, ID: imageLink(c.project, name), Name: name,
		Family: p.family, Latest: imageLink(c.project, "family/"+p.family), Plan: c.Plan(),
	}
	if p.previous != nil {
		result.Previous = imageLink(c.project, p.previous.Name)
	}
	return result, nil
}

// planPromotion finds every reason to refuse before anything is changed.
func (c *client) planPromotion(ctx context.Context, name, family string) (*promotion, error) {
	if err := c.awaitImageChanges(ctx); err != nil {
		return nil, err
	}
	images, err := c.listImages(ctx, "list the images", "")
	if err != nil {
		return nil, err
	}
	n := slices.IndexFunc(images, func(i *compute.Image) bool { return i.Name == name })
	if n < 0 {
		return nil, fmt.Errorf("the project %s has no image %s", c.project, name)
	}
	p := &promotion{client: c, image: images[n]}
	if err := checkPromotable(p.image); err != nil {
		return nil, err
	}
	if p.family, err = chooseFamily(p.image, family); err != nil {
		return nil, err
	}
	if p.previous, err = c.findLatest(ctx, p.family); err != nil {
		return nil, err
	}
	if p.previous != nil && archOf(p.previous) != archOf(p.image) {
		return nil, fmt.Errorf("the image %s is for %s, and the family %s resolves to %s, which is for %s: give each architecture its own family",
			name, archOf(p.image), p.family, p.previous.Name, archOf(p.previous))
	}
	return p, p.findNewer(images)
}

func checkPromotable(i *compute.Image) error {
	switch {
	case !isOurs(i):
		return fmt.Errorf("nodebake did not publish the image %s: it has no label %s", i.Name, publish.DigestTag)
	case i.Status != "READY":
		return fmt.Errorf("the image %s is not ready: its status is %q", i.Name, i.Status)
	case i.Labels[job.RunTag] == abandoned:
		return fmt.Errorf("the run that created the image %s failed, and gave it up: publish it again", i.Name)
	case isObsolete(i):
		return fmt.Errorf("the image %s is marked %s, which forbids its use", i.Name, i.Deprecated.State)
	}
	return nil
}

func chooseFamily(i *compute.Image, asked string) (string, error) {
	assigned := assignedFamily(i)
	if assigned != "" && asked != "" && assigned != asked {
		return "", validate.Errorf("Family", "the image %s belongs to the family %s, not to %s", i.Name, assigned, asked)
	}
	family := cmp.Or(assigned, asked, nameStem(i))
	if family == "" {
		return "", validate.Errorf("Family", "the image %s has no family: name the one that it should join", i.Name)
	}
	return family, nil
}

// findNewer counts an image of the same age as newer, since GCE does not say which of the two wins.
func (p *promotion) findNewer(images []*compute.Image) error {
	own, err := createdAt(p.image)
	if err != nil {
		return err
	}
	for _, other := range images {
		if other.Id == p.image.Id || other.Family != p.family || isDeprecated(other) || other.Status == "FAILED" || other.Status == "DELETING" {
			continue
		}
		created, err := createdAt(other)
		switch {
		case err != nil:
			return err
		case created.Before(own):
			continue
		case !isOurs(other):
			return fmt.Errorf("the family %s would resolve to the newer image %s, which nodebake did not publish: deprecate that one first",
				p.family, other.Name)
		case other.Status != "READY":
			return fmt.Errorf("the family %s would resolve to the newer image %s, which is still being created: try again when it is ready",
				p.family, other.Name)
		}
		// The family stays on the previous image until that one is deprecated, so it goes last.
		if p.previous != nil && other.Id == p.previous.Id {
			p.newer = append(p.newer, other)
		} else {
			p.newer = slices.Insert(p.newer, 0, other)
		}
	}
	return nil
}

// run changes what the family resolves to in a single step: when the image becomes an active member, or at the last deprecation.
func (p *promotion) run(ctx context.Context) error {
	name := p.image.Name
	// The run that created the image would delete it after a failure, as long as it has this label.
	if err := p.removeLabels(ctx, job.RunTag); err != nil {
		return err
	}
	if isDeprecated(p.image) {
		if err := p.step(ctx, "make the image "+name+" active", p.setDeprecation(p.image, &compute.DeprecationStatus{State: "ACTIVE"})); err != nil {
			return err
		}
	}
	if p.image.Family == "" {
		if err := p.step(ctx, "put the image "+name+" in the family "+p.family, p.setFamily(p.image, p.family)); err != nil {
			return err
		}
	}
	for _, other := range p.newer {
		err := p.step(ctx, "deprecate the image "+other.Name, guarded(p.checkStillActive, p.deprecate(other, p.image)))
		if ignoreNotFound(err) != nil {
			return err
		}
	}
	if err := p.removeLabels(ctx, publish.FamilyTag, publish.StateTag); err != nil || p.DryRun {
		return err
	}
	return p.confirm(ctx)
}

// checkStillActive keeps the family from falling to an older image, if someone has retired this one meanwhile.
func (p *promotion) checkStillActive(ctx context.Context) error {
	now, err := p.findImage(ctx, p.image)
	if err != nil {
		return err
	}
	if now == nil || now.Status != "READY" || now.Family != p.family || isDeprecated(now) {
		return fmt.Errorf("%w: the image %s is no longer an active image of the family %s", errChanged, p.image.Name, p.family)
	}
	return nil
}

func (p *promotion) removeLabels(ctx context.Context, keys ...string) error {
	for range maxRounds {
		labels := maps.Clone(p.image.Labels)
		maps.DeleteFunc(labels, func(key, _ string) bool { return slices.Contains(keys, key) })
		if len(labels) == len(p.image.Labels) {
			return nil
		}
		err := p.step(ctx, "set the labels of the image "+p.image.Name, p.setImageLabels(idOf(p.image), labels, p.image.LabelFingerprint))
		if status(err) != http.StatusPreconditionFailed {
			p.image.Labels = labels
			return err
		}
		now, err := p.findImage(ctx, p.image)
		if err != nil {
			return err
		}
		if now == nil {
			return fmt.Errorf("the image %s has been deleted", p.image.Name)
		}
		if err := checkPromotable(now); err != nil {
			return err
		}
		p.image = now
	}
	return fmt.Errorf("something else keeps changing the labels of the image %s", p.image.Name)
}

func (p *promotion) confirm(ctx context.Context) error {
	var latest *compute.Image
	resolved, reads := false, 0
	err := p.Wait(ctx, "the family "+p.family, operationTimeout, func() (_ bool, err error) {
		latest, err = p.findLatest(ctx, p.family)
		resolved = latest != nil && latest.Id == p.image.Id
		reads++
		return resolved || reads > consistencyAttempts, err
	})
	if err != nil || resolved {
		return err
	}
	instead := "no image"
	if latest != nil {
		instead = latest.Name
	}
	return fmt.Errorf("the family %s resolves to %s, not to %s: something else may have changed it", p.family, instead, p.image.Name)
}
