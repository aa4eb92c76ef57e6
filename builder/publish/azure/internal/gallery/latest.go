package gallery

import (
	"context"
	"slices"

	"github.com/nodebake/nodebake/builder/publish"
)

// Family is all of a definition's versions, whoever made them, the highest first.
// Azure has no request that resolves "latest", so this applies its rule.
type Family []*ImageVersion

func (d Definition) ReadFamily(ctx context.Context) (Family, error) {
	versions, err := d.ListVersions(ctx)
	if err != nil {
		return nil, err
	}
	for i, listed := range versions {
		if !VersionState(listed).Failed() {
			continue
		}
		// A list does not say which replicas work.
		v := d.Version(value(listed.Name))
		s, err := v.Find(ctx)
		if err != nil {
			return nil, err
		}
		if s != nil {
			versions[i] = &v.Seen
		}
	}
	return versions, nil
}

// Index returns the position of the version with a name, or -1.
func (f Family) Index(name string) int {
	return slices.IndexFunc(f, func(v *ImageVersion) bool { return value(v.Name) == name })
}

// Latest returns the version that a machine in a region gets, or nil.
func (f Family) Latest(region string) *ImageVersion {
	for _, v := range f {
		if slices.Contains(ReadyRegions(v), region) && IsIncludedIn(v, region) {
			return v
		}
	}
	return nil
}

// IsPromoted reports whether a version may be the latest in any region. Azure does not say what holds while
// an update is running or after it has failed, so both that version and the one below it count.
func (f Family) IsPromoted(v *ImageVersion) bool {
	higher := f[:slices.Index(f, v)]
	return slices.ContainsFunc(ReadyRegions(v), func(region string) bool {
		if !IsIncludedIn(v, region) && (!HasFailedUpdate(v) || IsWithheld(v)) {
			return false
		}
		return !slices.ContainsFunc(higher, func(other *ImageVersion) bool {
			return VersionState(other).Succeeded() && slices.Contains(RegionsOf(other), region) && IsIncludedIn(other, region)
		})
	})
}

func (f Family) StateOf(v *ImageVersion) publish.State {
	switch s := VersionState(v); {
	case f.IsPromoted(v):
		return publish.Promoted
	case s.Deleting():
		return publish.Deleting
	case s.Failed() && !HasFailedUpdate(v):
		return publish.Failed
	case !s.Settled():
		return publish.Pending
	}
	return StateOf(v)
}
