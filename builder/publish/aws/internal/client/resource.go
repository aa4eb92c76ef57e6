package client

import (
	"context"
	"errors"

	"github.com/aws/aws-sdk-go-v2/service/ec2/types"

	"github.com/nodebake/nodebake/builder/publish/internal/job"
)

// A resource is created with the run's ID in job.RunTag, so that the cleanup finds it even if the
// response was lost. Another run that comes to depend on the resource sets the tag to adopted, and
// the first run then leaves it alone.
const Adopted = "adopted"

// Resource is one that a run creates, and removes if it fails.
type Resource struct {
	// Kind and Name are such as "the AMI" and "worker-1.2.0".
	Kind, Name string
	// Find returns the ID of the resource that has the run's tag, or nil.
	Find   func(context.Context) (*string, error)
	Remove func(ctx context.Context, id string) error

	ID      string
	Cleanup *job.Cleanup
}

// Create sends the request that creates res. send returns the new ID.
func (r *Region) Create(ctx context.Context, res *Resource, q *Request, send func(context.Context) (*string, error)) error {
	what := res.Kind + " " + res.Name + " in " + r.Name + ", tagged " + job.RunTag + "=" + r.RunID
	res.Cleanup = r.OnFailure(what, func(ctx context.Context) error { return r.remove(ctx, res) })
	err := r.Do(ctx, q, func(ctx context.Context) error {
		id, err := send(ctx)
		if err != nil {
			return err
		}
		if Value(id) == "" {
			return errors.New("the response has no ID")
		}
		r.SetID(res, *id)
		return nil
	})
	if err != nil && !q.Ambiguous {
		res.Cleanup.Cancel()
	}
	return err
}

func (r *Region) remove(ctx context.Context, res *Resource) error {
	if res.ID == "" {
		id, err := WaitFor(ctx, r, res.Kind, func() (*string, error) { return res.Find(ctx) }, AnyState)
		if err != nil {
			return IgnoreNotListed(err) // then the request had no effect
		}
		r.SetID(res, *id)
	}
	return res.Remove(ctx, res.ID)
}

// SetID records a resource's ID, for its cleanup.
func (r *Region) SetID(res *Resource, id string) {
	res.ID = id
	res.Cleanup.Rename(res.Kind + " " + id + " in " + r.Name)
}

// Discard has res removed even if the run succeeds.
func (r *Region) Discard(res *Resource) {
	res.Cleanup.Cancel()
	res.Cleanup = r.Always(res.Kind+" "+res.ID+" in "+r.Name, func(ctx context.Context) error { return res.Remove(ctx, res.ID) })
}

// CreateTags returns the tags of a new resource: these, the run's ID, and a Name unless they have one.
func (r *Region) CreateTags(tags map[string]string, name string) map[string]string {
	tags = job.WithTag(tags, job.RunTag, r.RunID)
	if tags[NameTag] == "" {
		tags[NameTag] = name
	}
	return tags
}

// Owns reports whether this run created a resource, and no other has adopted it.
func (r *Region) Owns(tags []types.Tag) bool { return TagValue(tags, job.RunTag) == r.RunID }

// KeepIfAdopted reports, with a warning, whether a resource that this run created has to stay.
func (r *Region) KeepIfAdopted(id string, tags []types.Tag) bool {
	if TagValue(tags, job.RunTag) != Adopted {
		return false
	}
	r.Log.Warn("not removed, since another run uses it", "id", id, "region", r.Name)
	return true
}

// Adopt keeps the run that created a resource, which may still be running, from removing it.
func (r *Region) Adopt(ctx context.Context, id string, tags []types.Tag) error {
	creator := TagValue(tags, job.RunTag)
	if creator == "" || creator == Adopted || creator == r.RunID || r.DryRun {
		return nil
	}
	return r.AddTags(ctx, id, map[string]string{job.RunTag: Adopted})
}
