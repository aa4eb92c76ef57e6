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
	"strings"

	"github.com/google/uuid"

	"github.com/nodebake/nodebake/builder/internal/disk"
	"github.com/nodebake/nodebake/builder/internal/ext4"
	"github.com/nodebake/nodebake/builder/internal/format"
	"github.com/nodebake/nodebake/internal/spec/mtree"
	"github.com/nodebake/nodebake/manifests"
)

// Image checks an image of any format, without mounting it. If every check passes, it returns the file, still open.
func Image(ctx context.Context, path string, o Options) (*format.File, Report, error) {
	r := &runner{path: path}
	file, ok := load(ctx, r, CheckFile, func() (*format.File, string, error) { return openImage(ctx, path) })
	if ok {
		r.runProvenance(ctx, format.Stem(path, file.Format), o)
		checkImage(ctx, r, file, o)
	}
	if err := r.err(ctx); err != nil {
		if file != nil {
			file.Close()
		}
		return nil, r.report, err
	}
	return file, r.report, nil
}

// checkImage is the list of an image's checks.
func checkImage(ctx context.Context, r *runner, file *format.File, o Options) {
	table, ok := load(ctx, r, CheckPartitionTable, func() (*disk.Table, string, error) { return readTable(file.Disk) })
	if !ok {
		return
	}
	if !r.run(ctx, CheckRootFileSystem, func() (string, error) { return checkFileSystem(ctx, file.Disk, table.Root) }) {
		return
	}
	checkState := func() (string, error) { return checkFileSystem(ctx, file.Disk, table.State) }
	if table.Sealed() && !r.run(ctx, CheckStateFileSystem, checkState) {
		return
	}
	manifestCopy := format.Stem(r.path, file.Format) + ".manifest.json"
	if o.contentOnly {
		manifestCopy = ""
	}
	c, ok := load(ctx, r, CheckManifest, func() (*contents, string, error) {
		return readContents(ctx, file.Disk, table, manifestCopy)
	})
	if !ok {
		return
	}
	r.report.Manifest = c.manifest

	r.run(ctx, CheckFiles, func() (string, error) { return checkFiles(ctx, c.root, c.manifest.FileList) })
	r.run(ctx, CheckComponents, func() (string, error) { return checkComponents(ctx, c.root, c.manifest) })
	r.run(ctx, CheckBootRecords, func() (string, error) { return checkBootRecords(ctx, file.Disk, table, c.ids) })
	r.run(ctx, CheckUKI, func() (string, error) { return checkUKI(file.Disk, table, c) })
	r.run(ctx, CheckRootHash, func() (string, error) { return checkRootHash(ctx, file.Disk, table, c) })
	r.report.Signer, _ = load(ctx, r, CheckSignature, func() (*x509.Certificate, string, error) {
		return checkSignature(file.Disk, table, o.Signer)
	})
	r.run(ctx, CheckCachedImages, func() (string, error) { return checkImageStore(c.root, c.manifest) })
	r.run(ctx, CheckIdentity, func() (string, error) { return checkNoIdentity(c.root) })
	if !o.contentOnly {
		r.run(ctx, CheckSecrets, func() (string, error) { return checkNoSecrets(ctx, c.root, o.AllowSecrets) })
	}
}

func openImage(ctx context.Context, path string) (*format.File, string, error) {
	file, err := format.Open(ctx, path)
	if err != nil {
		return nil, "", err
	}
	return file, fmt.Sprintf("%s, with a disk of %d MiB", file.Format, file.Size/mib), nil
}

func readTable(d format.Disk) (*disk.Table, string, error) {
	table, err := disk.Read(d, d.Size)
	if err != nil {
		return nil, "", err
	}
	detail := fmt.Sprintf("ESP %d MiB, root %d MiB", table.ESP.Size/mib, table.Root.Size/mib)
	if table.Sealed() {
		detail += fmt.Sprintf(", its hashes %d MiB, state %d MiB", table.Hash.Size/mib, table.State.Size/mib)
	}
	return table, detail, nil
}

func checkFileSystem(ctx context.Context, d format.Disk, p disk.Partition) (string, error) {
	volume := d.Section(p.Offset, p.Size)
	fsys, err := ext4.Open(volume)
	if errors.Is(err, ext4.ErrUnclean) {
		return "", ErrBooted
	}
	if err != nil {
		return "", err
	}
	if fsys.WasMounted() {
		return "", ErrBooted
	}
	var found findings
	entries, err := ext4.Check(ctx, volume, p.Size, found.add)
	if err != nil {
		return "", err
	}
	detail := fmt.Sprintf("%d entries, %d MiB used; all metadata is sound, and free space is zeros", entries, fsys.Used()/mib)
	return detail, found.err()
}

// contents is an image's files, its manifest, and the identifiers that follow from that.
type contents struct {
	root     *ext4.FS
	manifest *manifests.Manifest
	ids      disk.IDs
}

// readContents also compares the manifest with the file manifestCopy, unless that is "".
func readContents(ctx context.Context, d format.Disk, table *disk.Table, manifestCopy string) (*contents, string, error) {
	root, err := d.Root()
	if err != nil {
		return nil, "", err
	}
	document, err := root.ReadFile(manifests.ManifestPath)
	if err != nil {
		return nil, "", err
	}
	// Nothing in the image holds the manifest's digest, but the disk's identifiers are derived from it.
	sum := sha256.Sum256(document)
	ids := disk.NewIDs(sum[:])
	if uuid.UUID(ids.Disk).String() != table.UUID {
		return nil, "", fmt.Errorf("%s is not the one that this disk was built with, or the disk has been given another GUID",
			manifests.ManifestPath)
	}
	m, err := manifests.ParseManifest(document)
	if err != nil {
		return nil, "", err
	}
	if _, err := root.Stat(manifests.InstallCompletePath); err != nil {
		return nil, "", err
	}
	if manifestCopy != "" {
		if err := compareManifestCopy(ctx, manifestCopy, hex.EncodeToString(sum[:])); err != nil {
			return nil, "", err
		}
	}
	detail := fmt.Sprintf("%s: %s %s, Kubernetes %s", m.Name, m.Distro, m.Release, strings.Join(m.Kubernetes, " and "))
	return &contents{root, m, ids}, detail, nil
}

// compareManifestCopy checks the copy of the manifest that a build leaves beside the image, if it is there.
func compareManifestCopy(ctx context.Context, path, want string) error {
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
