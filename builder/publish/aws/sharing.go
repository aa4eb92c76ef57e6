package aws

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/aws/aws-sdk-go-v2/service/ec2"

	"github.com/nodebake/nodebake/builder/publish"
)

// managedKey is the key that AWS manages for EBS. A snapshot that is encrypted with it cannot be shared.
// Its ARN looks like any other, so a key counts as shareable if the user has named it, or made it the region's default.
const managedKey = "alias/aws/ebs"

// sharesWithoutKeys reports whether the AMIs are to be shared while the account's settings choose their keys.
func (p *publisher) sharesWithoutKeys() bool { return len(p.o.ShareWith) > 0 && len(p.o.KMSKeys) == 0 }

// checkShareable fails if a new snapshot with this key, or a copy of it, could not be shared. key is empty if it is not encrypted.
func (p *publisher) checkShareable(ctx context.Context, key string) error {
	if !p.sharesWithoutKeys() {
		return nil
	}
	if err := p.targets[0].checkKey(ctx, key); err != nil {
		return err
	}
	return p.checkCopiesShareable(ctx, key != "")
}

// predictShareable is checkShareable for a dry run, which has no reply from StartSnapshot to name the key.
func (p *publisher) predictShareable(ctx context.Context, base *parent) error {
	if !p.sharesWithoutKeys() {
		return nil
	}
	if base != nil {
		return p.checkShareable(ctx, base.key)
	}
	encrypted, err := p.targets[0].checkDefaultKey(ctx, false)
	if err != nil {
		return err
	}
	return p.checkCopiesShareable(ctx, encrypted)
}

// checkCopiesShareable fails if a copy in another region, which may exist already, could not be shared.
func (p *publisher) checkCopiesShareable(ctx context.Context, sourceEncrypted bool) error {
	if !p.sharesWithoutKeys() {
		return nil
	}
	return each(ctx, p.targets[1:], func(ctx context.Context, t *target) error {
		if t.image == nil {
			_, err := t.checkDefaultKey(ctx, sourceEncrypted)
			return err
		}
		if p.targets[0].image != nil { // nothing is uploaded, so the request to share can judge
			return nil
		}
		snapshot, err := t.awaitSnapshot(ctx, value(rootDisk(t.image).SnapshotId))
		if err != nil {
			return err
		}
		return t.checkKey(ctx, value(snapshot.KmsKeyId))
	})
}

// checkKey fails unless a snapshot's key is none, or the account's own default key.
func (r *region) checkKey(ctx context.Context, key string) error {
	if key == "" {
		return nil
	}
	defaultKey, err := r.defaultKey(ctx)
	if err != nil || defaultKey == key {
		return err
	}
	return r.unshareable("its snapshot's key is " + key)
}

// checkDefaultKey reports whether a new snapshot here would be encrypted, and fails if that would be with managedKey.
func (r *region) checkDefaultKey(ctx context.Context, sourceEncrypted bool) (encrypted bool, err error) {
	if !sourceEncrypted {
		q := &request{action: "ask whether the account encrypts by default"}
		out, err := call(ctx, r, q, r.ec2.GetEbsEncryptionByDefault, &ec2.GetEbsEncryptionByDefaultInput{})
		if !value(value(out).EbsEncryptionByDefault) {
			return false, r.warnIfDenied(err)
		}
	}
	key, err := r.defaultKey(ctx)
	if strings.HasSuffix(key, managedKey) {
		return true, r.unshareable("its snapshot would get the region's default key")
	}
	return true, err
}

// defaultKey returns an ARN or managedKey, or nothing if the caller may not read the setting.
func (r *region) defaultKey(ctx context.Context) (string, error) {
	out, err := call(ctx, r, &request{action: "look up the default KMS key"}, r.ec2.GetEbsDefaultKmsKeyId, &ec2.GetEbsDefaultKmsKeyIdInput{})
	return value(value(out).KmsKeyId), r.warnIfDenied(err)
}

// warnIfDenied turns a missing permission into a warning: sharing itself does not need to read the account's settings.
func (r *region) warnIfDenied(err error) error {
	refusal, ok := errors.AsType[*publish.RefusedError](err)
	if !ok || refusal.Permission == "" {
		return err
	}
	r.Log.Warn("cannot check in advance that the image can be shared", "region", r.name, "needs", refusal.Permission)
	return nil
}

func (r *region) unshareable(reason string) error {
	return fmt.Errorf("cannot share the image in %s: %s, and AWS does not share what is encrypted with %s; name a KMS key of your own for each region",
		r.name, reason, managedKey)
}
