package job

import (
	"context"
	"crypto/x509"
	"fmt"
	"math"
	"regexp"
	"strconv"
	"strings"

	export "github.com/nodebake/nodebake/builder/internal/format"
	"github.com/nodebake/nodebake/builder/internal/verify"
	"github.com/nodebake/nodebake/builder/publish"
	"github.com/nodebake/nodebake/manifests"
)

// Image is an image file that is open for publishing.
type Image struct {
	// Disk is the raw disk as the cloud is to hold it.
	export.Disk
	Manifest *manifests.Manifest
	// Certificate is nil unless the kernel image is signed.
	Certificate *x509.Certificate
	file        *export.File
}

// OpenVerified is Open for the image that is to be sent. It refuses one that fails a check of "nodebake verify".
// The disk is read from the very file that was checked, even if another takes its name.
func (j *Job) OpenVerified(ctx context.Context, path string, unit int64, allowSecrets []string) (*Image, error) {
	allowed, err := verify.ParseAllowed(allowSecrets)
	if err != nil {
		return nil, Usagef("%v", err)
	}
	if verify.IsBundle(ctx, path) {
		return nil, Usagef("%s is a bundle, and a cloud's image is made from a disk", path)
	}
	image := &Image{}
	err = j.Task("verify the image", 0, func(func(int64)) error {
		file, report, err := verify.Image(ctx, path, verify.Options{AllowSecrets: allowed})
		image.file, image.Manifest, image.Certificate = file, report.Manifest, report.Signer
		return err
	})
	if err != nil {
		return nil, err
	}
	if image.Disk, err = image.file.Pad(unit); err != nil {
		image.Close()
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return image, nil
}

// Open reads an image of any format, and pads its disk to a multiple of unit bytes. It checks only the signature,
// so it is for an image that is compared and never sent.
func (j *Job) Open(ctx context.Context, path string, unit int64) (*Image, error) {
	file, err := export.Open(ctx, path)
	if err != nil {
		return nil, err
	}
	image := &Image{file: file}
	if image.Manifest, err = file.Manifest(); err == nil {
		image.Certificate, err = file.Signer()
	}
	if err == nil {
		image.Disk, err = file.Pad(unit)
	}
	if err != nil {
		file.Close()
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return image, nil
}

// Close releases the file.
func (i *Image) Close() { i.file.Close() }

// Digest returns the disk's SHA-256 in hex. It reads the whole disk, so check the settings first.
func (j *Job) Digest(ctx context.Context, image *Image) (digest string, err error) {
	err = j.Task("compute the digest", image.Size, func(advance func(int64)) error {
		digest, err = image.SHA256(ctx, advance)
		return err
	})
	return digest, err
}

var versionForm = regexp.MustCompile(`^(0|[1-9]\d*)\.(0|[1-9]\d*)\.(0|[1-9]\d*)$`)

// CheckOptions applies the rules that hold on every cloud.
func CheckOptions(o publish.Options) error {
	if o.Version != "" {
		if !versionForm.MatchString(o.Version) {
			return Usagef("the version %q is not X.Y.Z: three numbers, with no leading zeros and no suffix", o.Version)
		}
		for part := range strings.SplitSeq(o.Version, ".") {
			if _, err := strconv.ParseInt(part, 10, 32); err != nil {
				return Usagef("the version %s has a number above %d", o.Version, math.MaxInt32)
			}
		}
	}
	if _, err := verify.ParseAllowed(o.AllowSecrets); err != nil {
		return Usagef("%v", err)
	}
	return checkCommon(o.Common)
}

func checkCommon(c publish.Common) error {
	for key := range c.Tags {
		if strings.HasPrefix(strings.ToLower(key), "nodebake-") {
			return Usagef("the tag %s starts with \"nodebake-\", which is kept for nodebake's own", key)
		}
	}
	if c.RetryFor < 0 || c.RetryWait < 0 {
		return Usagef("a time for retries cannot be negative")
	}
	return nil
}
