package family

import (
	"cmp"
	"context"
	"fmt"
	"path"
	"regexp"
	"strings"

	"google.golang.org/api/compute/v1"

	"github.com/nodebake/nodebake/builder/publish"
	"github.com/nodebake/nodebake/builder/publish/gce/internal/client"
)

// use is a disk that was made from an image, or a template that names one.
type use struct {
	// by describes the user.
	by string
	// project and name are the image's. name may be its ID, or with isFamily its family.
	project, name string
	isFamily      bool
}

var projectInLink = regexp.MustCompile(`(?:^|/)projects/([^/]+)/`)

// newUse takes any form of link, since a template keeps the one that it was given.
func newUse(by, userLink, imageLink string) use {
	u := use{by: by, name: path.Base(imageLink), isFamily: path.Base(path.Dir(imageLink)) == "family"}
	u.project = cmp.Or(projectOf(imageLink), projectOf(userLink))
	return u
}

// projectOf returns "" for a link that names no project.
func projectOf(link string) string {
	if match := projectInLink.FindStringSubmatch(link); match != nil {
		return match[1]
	}
	return ""
}

// needs takes a project that is unknown, or known only by its number, for the image's.
func (u use) needs(i *compute.Image, state publish.State) bool {
	if u.name == client.IDOf(i) {
		return true
	}
	if strings.Trim(u.project, "0123456789") != "" && u.project != projectOf(i.SelfLink) {
		return false
	}
	if u.isFamily {
		return u.name == i.Family && state == publish.Promoted
	}
	return u.name == i.Name
}

// addUsage fills in UsedBy.
func (s *store) addUsage(ctx context.Context, images []publish.Image) error {
	var uses []use
	for _, project := range client.SortedSet(append([]string{s.Project}, s.usedIn...)) {
		templates, err := s.templateUses(ctx, project)
		if err != nil {
			return err
		}
		disks, err := s.diskUses(ctx, project)
		if err != nil {
			return err
		}
		uses = append(append(uses, templates...), disks...)
	}
	for n, image := range images {
		var users []string
		for _, u := range uses {
			if u.needs(s.listed[image.Name], image.State) {
				users = append(users, u.by)
			}
		}
		images[n].UsedBy = client.SortedSet(users)
	}
	return nil
}

// addFallbacks counts a family as a user of its newest finished image, while it resolves
// to one that is not finished. If that publish fails, it deletes its image.
func (s *store) addFallbacks(images []publish.Image) {
	fallbacks := map[string]*publish.Image{}
	for n, image := range images {
		i := s.listed[image.Name]
		latest, newest := s.latest[i.Family], fallbacks[i.Family]
		if latest == nil || client.IsFinished(latest) || !client.IsFinished(i) || client.IsDeprecated(i) {
			continue
		}
		if newest == nil || image.Created.After(newest.Created) {
			fallbacks[i.Family] = &images[n]
		}
	}
	for family, image := range fallbacks {
		image.UsedBy = append(image.UsedBy, fmt.Sprintf("the family %s, until %s is fully published", family, s.latest[family].Name))
	}
}

// diskUses covers zonal and regional disks.
func (s *store) diskUses(ctx context.Context, project string) (uses []use, err error) {
	list := s.Compute.Disks.AggregatedList(project)
	err = s.EachPage(ctx, "list the disks of the project "+project, func(ctx context.Context, token string) (string, error) {
		page, err := list.PageToken(token).Context(ctx).Do()
		if err != nil {
			return "", err
		}
		if len(page.Unreachables) > 0 {
			return "", fmt.Errorf("%w: it could not reach %s", client.ErrPartialList, strings.Join(page.Unreachables, ", "))
		}
		if w := page.Warning; w != nil && isPartial(w.Code) {
			return "", partialList("the project", w.Code, w.Message)
		}
		for scope, items := range page.Items {
			if w := items.Warning; w != nil && isPartial(w.Code) {
				return "", partialList(scope, w.Code, w.Message)
			}
			for _, disk := range items.Disks {
				uses = append(uses, diskUse(disk))
			}
		}
		return page.NextPageToken, nil
	})
	return uses, err
}

// diskUse prefers the image's ID, which tells it from an earlier image of the same name.
func diskUse(disk *compute.Disk) use {
	by := "the disk " + client.RelativeLink(disk.SelfLink)
	if len(disk.Users) > 0 {
		by = "the machine " + client.RelativeLink(disk.Users[0])
	}
	return newUse(by, disk.SelfLink, cmp.Or(disk.SourceImageId, disk.SourceImage))
}

// templateUses covers global and regional instance templates.
func (s *store) templateUses(ctx context.Context, project string) (uses []use, err error) {
	list := s.Compute.InstanceTemplates.AggregatedList(project)
	err = s.EachPage(ctx, "list the instance templates of the project "+project, func(ctx context.Context, token string) (string, error) {
		page, err := list.PageToken(token).Context(ctx).Do()
		if err != nil {
			return "", err
		}
		if w := page.Warning; w != nil && isPartial(w.Code) {
			return "", partialList("the project", w.Code, w.Message)
		}
		for scope, items := range page.Items {
			if w := items.Warning; w != nil && isPartial(w.Code) {
				return "", partialList(scope, w.Code, w.Message)
			}
			for _, template := range items.InstanceTemplates {
				uses = append(uses, usesOfTemplate(template)...)
			}
		}
		return page.NextPageToken, nil
	})
	return uses, err
}

func usesOfTemplate(t *compute.InstanceTemplate) (uses []use) {
	if t.Properties == nil {
		return nil
	}
	for _, disk := range t.Properties.Disks {
		if disk.InitializeParams != nil {
			uses = append(uses, newUse("the template "+client.RelativeLink(t.SelfLink), t.SelfLink, disk.InitializeParams.SourceImage))
		}
	}
	return uses
}

// isPartial trusts only the warning that every empty zone and region has.
func isPartial(warningCode string) bool { return warningCode != "NO_RESULTS_ON_PAGE" }

func partialList(scope, code, message string) error {
	return fmt.Errorf("%w for %s: %s: %s", client.ErrPartialList, scope, code, message)
}
