package catalog

import (
	"fmt"
	"strings"
	"time"

	"github.com/nodebake/nodebake/builder/publish"
)

// plan decides what becomes of each image. The images are in List's order.
func plan(images []publish.Image, o publish.RetireOptions, now time.Time) []publish.Decision {
	newest := newestOf(images, o.Keep)
	decisions := []publish.Decision{}
	for _, image := range images {
		action, reason := decide(image, newest[image.ID], o, now)
		decisions = append(decisions, publish.Decision{Image: image, Action: action, Reason: reason})
	}
	return decisions
}

// newestOf returns the IDs of the n newest usable images of each family and architecture, and of the n newest
// that are neither candidates nor deprecated. A run of failed images therefore cannot displace the one to roll back to.
func newestOf(images []publish.Image, n int) map[string]bool {
	type series struct{ family, arch string }
	all, released := map[series]int{}, map[series]int{}
	newest := map[string]bool{}
	for _, image := range images {
		s := series{image.Family, image.Arch}
		switch image.State {
		case publish.Pending, publish.Failed, publish.Deleting:
			continue
		case publish.Candidate, publish.Deprecated:
			newest[image.ID] = all[s] < n
		default:
			newest[image.ID] = released[s] < n
			released[s]++
		}
		all[s]++
	}
	return newest
}

func decide(image publish.Image, isNewest bool, o publish.RetireOptions, now time.Time) (publish.Action, string) {
	unusable := image.State == publish.Failed || image.State == publish.Deleting
	shared := len(image.SharedWith) > 0 && !o.DeleteShared
	switch {
	case image.State == publish.Promoted:
		return publish.Keep, "promoted"
	case len(image.UsedBy) > 0:
		return publish.Keep, "used by " + summary(image.UsedBy)
	case image.State == publish.Pending:
		return publish.Keep, "still being created"
	case isNewest:
		return publish.Keep, fmt.Sprintf("among the newest %d", o.Keep)
	case image.State != publish.Deleting && o.OlderThan > 0 && now.Sub(image.Created) < o.OlderThan:
		return publish.Keep, "not old enough"
	case o.Delete && !shared:
		return publish.Delete, ""
	}
	action := publish.Deprecate
	if unusable || image.State == publish.Deprecated {
		action = publish.Keep
	}
	switch {
	case o.Delete:
		return action, "shared with " + summary(image.SharedWith) + ", whose use of it cannot be seen"
	case unusable:
		return action, "can only be deleted"
	case action == publish.Keep:
		return action, "deprecated already"
	}
	return action, ""
}

// summary shortens a list that may have every machine of a fleet.
func summary(names []string) string {
	const most = 2
	if len(names) <= most {
		return strings.Join(names, " and ")
	}
	return fmt.Sprintf("%s and %d more", strings.Join(names[:most], ", "), len(names)-most)
}
