package publish

import (
	"context"
	"time"
)

// Catalog is the images that nodebake has published in one account. They come in families, whose
// images succeed each other. In each family, the cloud's own "latest" points at the promoted image.
//
// A method that was interrupted can be called again, and finishes the work.
type Catalog interface {
	// List returns the images by family, the newest first.
	List(ctx context.Context, o ListOptions) (*Listing, error)
	// Promote makes an image its family's latest. Promoting an older image is a rollback.
	Promote(ctx context.Context, imageID string, o Common) (*Promotion, error)
	// Retire deprecates or deletes old images. If it fails on the way, the result says what it has done.
	Retire(ctx context.Context, o RetireOptions) (*Retirement, error)
}

// State is where an image is between Publish and its deletion.
type State string

const (
	// Pending is an image that the cloud is still creating.
	Pending State = "pending"
	// Failed is an image that the cloud could not create.
	Failed State = "failed"
	// Candidate is an image that was published with Options.Candidate, and has never been promoted.
	Candidate State = "candidate"
	// Promoted is the image that its family's "latest" points at, in any region.
	Promoted State = "promoted"
	// Available is an image in none of the other states.
	Available State = "available"
	// Deprecated is an image that still starts machines, but only for those who name it.
	Deprecated State = "deprecated"
	// Deleting is what remains of an image whose deletion has begun.
	Deleting State = "deleting"
)

// Image is a published image, with its copies in other regions.
type Image struct {
	// ID is what Launch and Promote take.
	ID      string `json:"id"`
	Name    string `json:"name"`
	Family  string `json:"family"`
	Version string `json:"version,omitempty"`
	// Arch is amd64 or arm64.
	Arch string `json:"arch"`
	// Digest is the value of DigestTag.
	Digest  string    `json:"digest"`
	Created time.Time `json:"created"`
	State   State     `json:"state"`
	// Regions is as in Result.
	Regions []Region `json:"regions,omitempty"`
	// UsedBy names the machines, templates and protections that need the image or a copy of it.
	UsedBy []string `json:"usedBy,omitempty"`
	// SharedWith names the other accounts that may use the image. Their machines are not in UsedBy.
	SharedWith []string `json:"sharedWith,omitempty"`
}

// ListOptions are the settings of List.
type ListOptions struct {
	Common
	// Family limits the list to one family.
	Family string
	// Usage fills in each image's UsedBy and SharedWith, which takes more requests and permissions.
	Usage bool
}

// Listing is the result of List.
type Listing struct {
	// Cloud is the Cloud's Name.
	Cloud  string  `json:"cloud"`
	Images []Image `json:"images"`
}

// Promotion is the result of Promote.
type Promotion struct {
	// Cloud is the Cloud's Name.
	Cloud  string `json:"cloud"`
	ID     string `json:"id"`
	Name   string `json:"name"`
	Family string `json:"family"`
	// Latest is how launch templates and the like refer to the family's promoted image.
	Latest string `json:"latest"`
	// Previous is the ID that Latest resolved to before. It is empty if there was none.
	Previous string `json:"previous,omitempty"`
	// Plan is set by a dry run, and has a line for each change that a real run would make.
	Plan []string `json:"plan,omitempty"`
}

// RetireOptions are the settings of Retire. An image is retired only if it is both beyond Keep and older than
// OlderThan. The promoted image, and one that is in use, are never retired.
type RetireOptions struct {
	Common
	// Family limits the work to one family. By default the rules apply to each family in turn.
	Family string
	// Keep is how many of a family's newest images stay. Candidates do not displace the others.
	Keep      int
	OlderThan time.Duration
	// Delete removes the images, with their snapshots and copies, instead of deprecating them.
	Delete bool
	// DeleteShared lets Delete remove images that other accounts may use. Otherwise those are only deprecated.
	DeleteShared bool
	// Confirm, if set, gets the plan before the first change. If it returns an error, Retire changes nothing.
	Confirm func(context.Context, *Retirement) error
}

// Action is what Retire does with an image.
type Action string

const (
	Keep      Action = "keep"
	Deprecate Action = "deprecate"
	Delete    Action = "delete"
)

// Retirement is the plan of Retire, and then its result.
type Retirement struct {
	// Cloud is the Cloud's Name.
	Cloud  string     `json:"cloud"`
	Images []Decision `json:"images"`
}

// Decision is an image, as it was before Retire, and what becomes of it.
type Decision struct {
	Image
	Action Action `json:"action"`
	// Reason says why the image is kept, or why it is not deleted.
	Reason string `json:"reason,omitempty"`
	// Done says that the image has been deprecated or deleted.
	Done bool `json:"done"`
}
