package aws

import (
	"cmp"
	"context"
	"crypto/x509"
	"errors"
	"fmt"
	"io"

	"github.com/aws/aws-sdk-go-v2/service/ec2/types"
	"golang.org/x/sync/errgroup"

	"github.com/nodebake/nodebake/builder/publish"
	"github.com/nodebake/nodebake/builder/publish/internal/job"
)

const (
	gib          = 1 << 30
	maxVolumeGiB = 65536
)

// Publish makes an AMI from an image file of any format. If it fails it removes what
// it made, or returns a *publish.LeftoverError.
func Publish(ctx context.Context, image string, o Options) (*publish.Result, error) {
	p, err := newPublisher(ctx, o)
	if err != nil {
		return nil, err
	}
	file, err := p.OpenVerified(ctx, image, gib, o.AllowSecrets)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	p.disk, p.size, p.recipe, p.certificate = file.Disk, file.Size, file.Manifest.Name, file.Certificate
	if p.arch, err = architecture(file.Manifest.Arch); err != nil {
		return nil, err
	}
	if p.rootSize, err = job.NewRootSize(o.RootSizeGiB, file.Size); err != nil {
		return nil, err
	}
	if o.ParentImage != "" {
		if p.parentFile, err = p.Open(ctx, o.ParentImage, gib); err != nil {
			return nil, err
		}
		defer p.parentFile.Close()
	}
	if err := p.signIn(ctx); err != nil {
		return nil, err
	}
	if p.digest, err = p.Digest(ctx, file); err != nil {
		return nil, err
	}
	return p.publish(ctx)
}

// publisher is one run of Publish.
type publisher struct {
	*session
	o       Options
	targets []*target

	disk           io.ReaderAt
	size           int64
	rootSize       job.RootSize
	parentFile     *job.Image
	recipe, digest string
	arch           types.ArchitectureValues
	certificate    *x509.Certificate

	name string
	// store is the UefiData of a signed image.
	store    string
	tags     map[string]string
	uploaded int64
}

// target is a region that is to have the image.
type target struct {
	*region
	encrypt bool
	key     string
	// image is nil until there is one, and so throughout a dry run that would make it.
	image *types.Image
	// failed are what earlier runs left under the name.
	failed []types.Image
}

func newPublisher(ctx context.Context, o Options) (p *publisher, err error) {
	if err := o.check(); err != nil {
		return nil, err
	}
	p = &publisher{o: o}
	if p.session, err = newSession(ctx, job.New(o.Common), o.Account); err != nil {
		return nil, err
	}
	p.targets, err = o.targets(p.session)
	return p, err
}

func architecture(arch string) (types.ArchitectureValues, error) {
	switch arch {
	case "amd64":
		return types.ArchitectureValuesX8664, nil
	case "arm64":
		return types.ArchitectureValuesArm64, nil
	}
	return "", fmt.Errorf("EC2 has no machines for the architecture %q", arch)
}

func (p *publisher) publish(ctx context.Context) (*publish.Result, error) {
	p.name = cmp.Or(p.o.Name, defaultName(p.recipe, p.o.Version, p.digest))
	p.tags = with(p.Tags, publish.DigestTag, p.digest)
	if p.o.Version != "" {
		p.tags[publish.VersionTag] = p.o.Version
	}
	if err := p.steps(ctx); err != nil {
		return nil, p.Finish(ctx, err)
	}
	return p.result(), p.Finish(ctx, nil)
}

func (p *publisher) steps(ctx context.Context) error {
	if err := p.makeStore(); err != nil {
		return err
	}
	// A name that is taken in any region is found before a byte is sent.
	if err := each(ctx, p.targets, p.survey); err != nil {
		return err
	}
	if err := each(ctx, p.targets, p.resume); err != nil {
		return err
	}
	if err := p.ensureHome(ctx); err != nil {
		return err
	}
	if err := each(ctx, p.targets[1:], p.copy); err != nil {
		return err
	}
	if err := each(ctx, p.targets, p.retag); err != nil {
		return err
	}
	// Last, so that no other account sees an image that is then removed.
	return each(ctx, p.targets, p.share)
}

// ensureHome makes the AMI in the first region, unless it exists.
func (p *publisher) ensureHome(ctx context.Context) error {
	home := p.targets[0]
	if home.image != nil {
		return p.checkCopiesShareable(ctx, value(rootDisk(home.image).Encrypted))
	}
	snapshot, err := p.snapshot(ctx, home)
	if err != nil {
		return err
	}
	return p.register(ctx, home, snapshot)
}

// each takes a step in all the regions at once. A dry run keeps its plan in order.
func each(ctx context.Context, targets []*target, step func(context.Context, *target) error) error {
	group, ctx := errgroup.WithContext(ctx)
	if len(targets) > 0 && targets[0].DryRun {
		group.SetLimit(1)
	}
	for _, t := range targets {
		group.Go(func() error { return step(ctx, t) })
	}
	return group.Wait()
}

// birthTags are the tags of what this run makes.
func (p *publisher) birthTags() map[string]string {
	tags := with(p.tags, runTag, p.run)
	tags[nameTag] = cmp.Or(tags[nameTag], p.name)
	return tags
}

func (p *publisher) result() *publish.Result {
	result := &publish.Result{Cloud: "aws", Name: p.name, Digest: p.digest, Enrolled: job.Enrolled(p.certificate), Uploaded: p.uploaded, Plan: p.Plan()}
	for _, t := range p.targets {
		image := value(t.image)
		result.Regions = append(result.Regions, publish.Region{Name: t.name, ID: value(image.ImageId), Snapshot: value(rootDisk(&image).SnapshotId)})
	}
	home := p.targets[0]
	result.ID, result.Existed = result.Regions[0].ID, home.image != nil && !home.ours(home.image.Tags)
	result.RootSizeGiB = cmp.Or(rootGiB(home.image), p.rootSize.GiB)
	return result
}

// suits says why a snapshot is not encrypted as asked, if it is not.
func (t *target) suits(s *types.Snapshot) error {
	switch {
	case t.encrypt && !value(s.Encrypted):
		return errors.New("it is not encrypted")
	case t.key != "" && value(s.KmsKeyId) != t.key:
		return fmt.Errorf("it is encrypted with another key, %s", value(s.KmsKeyId))
	}
	return nil
}

// encrypted is the Encrypted of a request. False would be refused where the account encrypts by default.
func (t *target) encrypted() *bool {
	if t.encrypt {
		return new(true)
	}
	return nil
}
