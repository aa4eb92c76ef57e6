package verify

import (
	"context"
	"crypto/sha256"
	"crypto/x509"
	"encoding/hex"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"strings"

	"github.com/google/uuid"

	"github.com/nodebake/nodebake/builder/internal/disk"
	"github.com/nodebake/nodebake/builder/internal/ext4"
	export "github.com/nodebake/nodebake/builder/internal/format"
	"github.com/nodebake/nodebake/internal/build/imagestore"
	"github.com/nodebake/nodebake/internal/spec/mtree"
	"github.com/nodebake/nodebake/manifests"
)

// Image checks an image of any format. It returns the file that it checked, open, if every check passed.
func Image(ctx context.Context, path string, o Options) (*export.File, Report, error) {
	v := &verifier{path: path, options: o}
	checks, err := run(ctx, path, v.checks())
	report := Report{Checks: checks, Manifest: v.manifest, Signer: v.signer}
	if err == nil {
		return v.file, report, nil
	}
	if v.file != nil {
		v.file.Close()
	}
	return nil, report, err
}

// verifier reads an image without mounting it. Each essential check fills in a field for those after it.
type verifier struct {
	path    string
	options Options
	// alone leaves the manifest beside the image unread.
	alone bool

	file     *export.File
	table    *disk.Table
	root     *ext4.FS
	manifest *manifests.Manifest
	ids      disk.IDs
	signer   *x509.Certificate
}

func (v *verifier) checks() []check {
	return []check{
		{"file", true, v.open},
		{"partition table", true, v.partitions},
		{"root file system", true, v.rootFileSystem},
		{"state file system", true, v.stateFileSystem},
		{"manifest", true, v.readManifest},
		{"files", false, v.files},
		{"components", false, v.components},
		{"boot records", false, v.bootRecords},
		{"kernel image", false, v.kernelImage},
		{"root hash", false, v.rootHash},
		{"signature", false, v.signature},
		{"cached images", false, v.cachedImages},
		{"no identity", false, v.noIdentity},
		{secretsCheck, false, v.noSecrets},
	}
}

func (v *verifier) open(ctx context.Context) (_ string, err error) {
	if v.file, err = export.Open(ctx, v.path); err != nil {
		return "", err
	}
	return fmt.Sprintf("%s, with a disk of %d MiB", v.file.Format, v.file.Size/mib), nil
}

func (v *verifier) readManifest(ctx context.Context) (_ string, err error) {
	if v.root, err = v.file.Root(); err != nil {
		return "", err
	}
	document, err := v.root.ReadFile(manifests.ManifestPath)
	if err != nil {
		return "", err
	}
	// Nothing in the image holds the manifest's digest, but the disk's identifiers come from it.
	sum := sha256.Sum256(document)
	if v.ids = disk.NewIDs(sum[:]); uuid.UUID(v.ids.Disk).String() != v.table.UUID {
		return "", fmt.Errorf("%s is not the one that this disk was built with, or the disk has been given another GUID", manifests.ManifestPath)
	}
	if v.manifest, err = manifests.ParseManifest(document); err != nil {
		return "", err
	}
	if _, err := v.root.Stat(manifests.InstallCompletePath); err != nil {
		return "", err
	}
	if !v.alone {
		if err := compareManifestFile(ctx, export.Stem(v.path, v.file.Format)+".manifest.json", hex.EncodeToString(sum[:])); err != nil {
			return "", err
		}
	}
	m := v.manifest
	return fmt.Sprintf("%s: %s %s, Kubernetes %s", m.Name, m.Distro, m.Release, strings.Join(m.Kubernetes, " and ")), nil
}

// compareManifestFile checks the copy of the manifest that a build leaves beside the image, if it is there.
func compareManifestFile(ctx context.Context, path, want string) error {
	f, err := os.Open(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if err != nil {
		return err
	}
	defer f.Close()
	got, err := mtree.Digest(ctx, f)
	if err != nil {
		return err
	}
	if got != want {
		return fmt.Errorf("%s is not the manifest that the image holds", path)
	}
	return nil
}

func (v *verifier) components(ctx context.Context) (string, error) {
	if err := requireComponents(v.manifest); err != nil {
		return "", err
	}
	for _, c := range v.manifest.Components {
		program, err := v.root.Open(c.Path)
		if err != nil {
			return "", fmt.Errorf("%s: %w", c.Name, err)
		}
		sum, err := mtree.Digest(ctx, program)
		if err != nil {
			return "", fmt.Errorf("%s: %w", c.Name, err)
		}
		if sum != c.SHA256 {
			return "", fmt.Errorf("%s has the digest %s, and the manifest says %s", c.Path, sum, c.SHA256)
		}
	}
	return fmt.Sprintf("%d programs match their digests", len(v.manifest.Components)), nil
}

func (v *verifier) cachedImages(context.Context) (string, error) {
	if err := requireSandboxImage(v.manifest); err != nil {
		return "", err
	}
	db, err := v.root.ReadFile(imagestore.MetaDB)
	if err != nil {
		return "", err
	}
	records, err := imagestore.List(db)
	if err != nil {
		return "", err
	}
	for _, image := range v.manifest.Images {
		for _, name := range image.Names() {
			// Two references to one image may lead through different indexes, and its id names only one of them.
			if !slices.ContainsFunc(records, func(r imagestore.Record) bool {
				return r.Name == name && (r.Digest == image.Digest || name == image.ID) && (r.Pinned || !image.Pinned)
			}) {
				return "", fmt.Errorf("containerd's store does not hold %s as the manifest describes it", name)
			}
		}
	}
	return fmt.Sprintf("%d in containerd's store", len(v.manifest.Images)), nil
}
