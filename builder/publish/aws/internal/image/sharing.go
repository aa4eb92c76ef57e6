package image

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/aws/aws-sdk-go-v2/service/ec2/types"

	"github.com/nodebake/nodebake/builder/publish/aws/internal/client"
	"github.com/nodebake/nodebake/builder/publish/internal/job"
)

// managedKey is the key that AWS manages for EBS. A snapshot that is encrypted with it cannot be shared. Its ARN
// looks like any other, so a key counts as shareable if the user has named it, or made it the region's default.
const managedKey = "alias/aws/ebs"

// sharing checks before an upload that its result can be shared.
type sharing struct {
	with []string
	// needsCheck says that the AMIs are to be shared while the account's settings choose their keys.
	needsCheck bool
	home       *target
	copies     []*target
}

func newSharing(o Options, targets []*target) sharing {
	with := slices.Compact(slices.Sorted(slices.Values(o.ShareWith)))
	return sharing{with: with, needsCheck: len(with) > 0 && len(o.Keys) == 0, home: targets[0], copies: targets[1:]}
}

// check fails if a new snapshot with this key, or a copy of it, could not be shared. key is empty if it is not encrypted.
func (s sharing) check(ctx context.Context, key string) error {
	if !s.needsCheck {
		return nil
	}
	if err := s.home.checkShareableKey(ctx, key); err != nil {
		return err
	}
	return s.checkCopies(ctx, key != "")
}

// predict is check for a dry run, which has no response from StartSnapshot to name the key.
func (s sharing) predict(ctx context.Context, base *parentSnapshot) error {
	if !s.needsCheck {
		return nil
	}
	if base != nil {
		return s.check(ctx, base.key)
	}
	encrypted, err := s.home.checkDefaultKey(ctx, false)
	if err != nil {
		return err
	}
	return s.checkCopies(ctx, encrypted)
}

// checkCopies fails if a copy in another region, which may already exist, could not be shared.
func (s sharing) checkCopies(ctx context.Context, sourceEncrypted bool) error {
	if !s.needsCheck {
		return nil
	}
	return inParallel(ctx, s.copies, func(ctx context.Context, t *target) error {
		if t.image == nil {
			_, err := t.checkDefaultKey(ctx, sourceEncrypted)
			return err
		}
		if s.home.image != nil { // nothing is uploaded, so the request to share fails soon enough
			return nil
		}
		snapshot, err := t.waitForSnapshot(ctx, client.RootSnapshot(t.image))
		if err != nil {
			return err
		}
		return t.checkShareableKey(ctx, value(snapshot.KmsKeyId))
	})
}

// checkShareableKey fails unless a snapshot has no key, or the account's own default key.
func (r *region) checkShareableKey(ctx context.Context, key string) error {
	if key == "" {
		return nil
	}
	defaultKey, err := r.defaultKey(ctx)
	if err != nil || defaultKey == key {
		return err
	}
	return r.notShareable("its snapshot's key is " + key)
}

// checkDefaultKey reports whether a new snapshot here would be encrypted, and fails if that would be with managedKey.
func (r *region) checkDefaultKey(ctx context.Context, sourceEncrypted bool) (encrypted bool, err error) {
	if !sourceEncrypted {
		q := &client.Request{Action: "ask whether the account encrypts by default"}
		out, err := client.Call(ctx, r.Region, q, r.EC2.GetEbsEncryptionByDefault, &ec2.GetEbsEncryptionByDefaultInput{})
		if !value(value(out).EbsEncryptionByDefault) {
			return false, r.warnIfDenied(err)
		}
	}
	key, err := r.defaultKey(ctx)
	if strings.HasSuffix(key, managedKey) {
		return true, r.notShareable("its snapshot would get the region's default key")
	}
	return true, err
}

// defaultKey returns an ARN or managedKey, or "" if the caller may not read the setting.
func (r *region) defaultKey(ctx context.Context) (string, error) {
	q := &client.Request{Action: "look up the default KMS key"}
	out, err := client.Call(ctx, r.Region, q, r.EC2.GetEbsDefaultKmsKeyId, &ec2.GetEbsDefaultKmsKeyIdInput{})
	return value(value(out).KmsKeyId), r.warnIfDenied(err)
}

// warnIfDenied turns a missing permission into a warning: sharing itself does not need to read the account's settings.
func (r *region) warnIfDenied(err error) error {
	permission := job.APIError(err).Permission
	if permission == "" {
		return err
	}
	r.Log.Warn("cannot check in advance that the image can be shared", "region", r.Name, "needs", permission)
	return nil
}

func (r *region) notShareable(reason string) error {
	return fmt.Errorf("cannot share the image in %s: %s, and AWS does not share what is encrypted with %s; "+
		"name a KMS key of your own for each region", r.Name, reason, managedKey)
}

// grant lets the others launch a region's AMI. Only accounts can be given its snapshot, which a launch does not need.
func (s sharing) grant(ctx context.Context, t *target) error {
	if len(s.with) == 0 || t.Would("share the AMI in %s with %s", t.Name, strings.Join(s.with, ", ")) {
		return nil
	}
	if err := t.awaitDeprecation(ctx); err != nil {
		return err
	}
	var launch types.LaunchPermissionModifications
	var accounts []string
	for _, other := range s.with {
		switch {
		case strings.Contains(other, ":organization/"):
			launch.Add = append(launch.Add, types.LaunchPermission{OrganizationArn: &other})
		case strings.Contains(other, ":ou/"):
			launch.Add = append(launch.Add, types.LaunchPermission{OrganizationalUnitArn: &other})
		default:
			launch.Add = append(launch.Add, types.LaunchPermission{UserId: &other})
			accounts = append(accounts, other)
		}
	}
	if len(accounts) > 0 {
		q := &client.Request{Action: "share the snapshot", StaleCodes: []string{client.SnapshotNotFound}}
		_, err := client.Call(ctx, t.Region, q, t.EC2.ModifySnapshotAttribute, &ec2.ModifySnapshotAttributeInput{
			SnapshotId: client.RootDisk(t.image).SnapshotId, Attribute: types.SnapshotAttributeNameCreateVolumePermission,
			OperationType: types.OperationTypeAdd, UserIds: accounts,
		})
		if err != nil {
			return err
		}
	}
	q := &client.Request{Action: "share the AMI", StaleCodes: []string{client.ImageNotFound, client.ImageUnavailable}}
	_, err := client.Call(ctx, t.Region, q, t.EC2.ModifyImageAttribute,
		&ec2.ModifyImageAttributeInput{ImageId: t.image.ImageId, LaunchPermission: &launch})
	return err
}
