package aws

import (
	"context"
	"errors"

	"github.com/aws/aws-sdk-go-v2/service/ec2/types"

	"github.com/nodebake/nodebake/builder/publish/internal/job"
)

// A resource is created with the run's ID in job.RunTag, so that the cleanup finds it even if the
// response was lost. Another run that comes to depend on the resource sets the tag to adopted, and
// the first run then leaves it alone.
const adopted = "adopted"

// resource is one that a run creates, and removes if it fails.
type resource struct {
	// kind and name are such as "the AMI" and "worker-1.2.0".
	kind, name string
	// find returns the ID of the resource that has the run's tag, or nil.
	find   func(context.Context) (*string, error)
	remove func(ctx context.Context, id string) error

	id      string
	cleanup *job.Cleanup
}

// create sends the request that creates res. send returns the new ID.
func (r *region) create(ctx context.Context, res *resource, q *request, send func(context.Context) (*string, error)) error {
	what := res.kind + " " + res.name + " in " + r.name + ", tagged " + job.RunTag + "=" + r.runID
	res.cleanup = r.OnFailure(what, func(ctx context.Context) error { return r.remove(ctx, res) })
	err := r.do(ctx, q, func(ctx context.Context) error {
		id, err := send(ctx)
		if err != nil {
			return err
		}
		if value(id) == "" {
			return errors.New("the response has no ID")
		}
		r.setID(res, *id)
		return nil
	})
	if err != nil && !q.ambiguous {
		res.cleanup.Cancel()
	}
	return err
}

func (r *region) remove(ctx context.Context, res *resource) error {
	if res.id == "" {
		id, err := waitFor(ctx, r, res.kind, func() (*string, error) { return res.find(ctx) }, anyState)
		if err != nil {
			return ignoreNotListed(err) // then the request had no effect
		}
		r.setID(res, *id)
	}
	return res.remove(ctx, res.id)
}

func (r *region) setID(res *resource, id string) {
	res.id = id
	res.cleanup.Rename(res.kind + " " + id + " in " + r.name)
}

// discard has res removed even if the run succeeds.
func (r *region) discard(res *resource) {
	res.cleanup.Cancel()
	res.cleanup = r.Always(res.kind+" "+res.id+" in "+r.name, func(ctx context.Context) error { return res.remove(ctx, res.id) })
}

// createTags returns the tags of a new resource: these, the run's ID, and a Name unless they have one.
func (r *region) createTags(tags map[string]string, name string) map[string]string {
	tags = job.WithTag(tags, job.RunTag, r.runID)
	if tags[nameTag] == "" {
		tags[nameTag] = name
	}
	return tags
}

// owns reports whether this run created a resource, and no other has adopted it.
func (r *region) owns(tags []types.Tag) bool { return tagValue(tags, job.RunTag) == r.runID }

// keepIfAdopted reports, with a warning, whether a resource that this run created has to stay.
func (r *region) keepIfAdopted(id string, tags []types.Tag) bool {
	if tagValue(tags, job.RunTag) != adopted {
		return false
	}
	r.Log.Warn("not removed, since another run uses it", "id", id, "region", r.name)
	return true
}

// adopt keeps the run that created a resource, which may still be running, from removing it.
func (r *region) adopt(ctx context.Context, id string, tags []types.Tag) error {
	creator := tagValue(tags, job.RunTag)
	if creator == "" || creator == adopted || creator == r.runID || r.DryRun {
		return nil
	}
	return r.addTags(ctx, id, map[string]string{job.RunTag: adopted})
}
