// Package publish holds what the clouds have in common. Its packages aws, azure
// and gce each have Publish, which turns an image file of any format into the
// cloud's own kind of image, and Launch, which starts a machine from that.
package publish

import (
	"log/slog"
	"time"

	"github.com/nodebake/nodebake/builder/internal/uki"
	"github.com/nodebake/nodebake/internal/progress"
	"github.com/nodebake/nodebake/internal/usage"
)

// Event, Signer and UsageError are the same types as in package builder.
type (
	Event      = progress.Event
	Signer     = uki.Identity
	UsageError = usage.Error
)

// The tags, or labels, that nodebake sets itself.
const (
	// DigestTag holds Result.Digest. On GCE, whose labels are short, it holds the first 40 digits.
	DigestTag = "nodebake-digest"
	// VersionTag holds Options.Version, if there is one. On GCE its dots are hyphens.
	VersionTag = "nodebake-version"
)

// DefaultRootSizeGiB leaves room for pods on a node from Cluster API or Karpenter, which name no size.
const DefaultRootSizeGiB = 20

// Common are the settings of every Publish and Launch. The zero value works.
type Common struct {
	// Tags go on all that is made. They are labels on GCE.
	Tags map[string]string
	// DryRun checks the settings, asks the cloud what is there, and changes nothing.
	DryRun bool
	// RetryFor is how long one request is repeated after faults that may pass. It defaults to 10 minutes.
	RetryFor time.Duration
	// RetryWait is the first pause before a request is repeated, or its outcome
	// is asked for again. It defaults to a second, and doubles up to 16 times that.
	RetryWait time.Duration
	// Progress, if set, is called from any goroutine.
	Progress func(Event)
	// Log gets warnings, and at info level each retry.
	Log *slog.Logger
}

// Options are the settings of every Publish.
type Options struct {
	Common
	// Name is the image's name in the cloud. The default comes from the recipe's name.
	Name string
	// Version has the form X.Y.Z.
	Version string
	// RootSizeGiB is the size of the boot disk of a machine that names none. It cannot be below the image's size.
	// By default a new image gets DefaultRootSizeGiB, or its own size if that is more, and one that exists keeps what it has.
	RootSizeGiB int
	// AllowSecrets are as in builder.VerifyOptions. Publish runs Verify's checks before its first request, in a dry run too.
	AllowSecrets []string
}

// Result describes a published image.
type Result struct {
	// Cloud is aws, azure or gce.
	Cloud string `json:"cloud"`
	// ID is what Launch takes. A dry run leaves it empty if the cloud is yet to choose it.
	ID   string `json:"id"`
	Name string `json:"name"`
	// Digest is the SHA-256, in hex, of the raw disk, padded to the cloud's unit. It does not depend on RootSizeGiB.
	Digest string `json:"digest"`
	// RootSizeGiB is the size of the boot disk of a machine that names none.
	RootSizeGiB int `json:"rootSizeGiB"`
	// Enrolled is the certificate of a signed image, which its machines trust under Secure Boot. A dry run sets it too.
	Enrolled *Signer `json:"enrolled,omitempty"`
	// Existed says that the image was there already.
	Existed bool `json:"existed"`
	// Uploaded counts the bytes of the image that were sent, without repeats.
	Uploaded int64 `json:"uploaded"`
	// Regions lists where the image is, its home first. It is empty on GCE, whose images are global.
	Regions []Region `json:"regions,omitempty"`
	// Plan is set by a dry run, and has a line for each change that a real run would make.
	Plan []string `json:"plan,omitempty"`
}

// Region is an image in one region.
type Region struct {
	Name string `json:"name"`
	ID   string `json:"id"`
	// Snapshot is the EBS snapshot of an AMI.
	Snapshot string `json:"snapshot,omitempty"`
}
