package verify

import (
	"context"
	"crypto/x509"
	"encoding/hex"
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/nodebake/nodebake/builder/internal/disk"
	"github.com/nodebake/nodebake/builder/internal/format"
	"github.com/nodebake/nodebake/builder/internal/uki"
	"github.com/nodebake/nodebake/builder/internal/verity"
	"github.com/nodebake/nodebake/internal/initrd"
	"github.com/nodebake/nodebake/internal/spec/readlist"
	"github.com/nodebake/nodebake/internal/version"
	"github.com/nodebake/nodebake/manifests"
)

func checkBootRecords(ctx context.Context, d format.Disk, table *disk.Table, ids disk.IDs) (string, error) {
	var found findings
	if err := table.Check(ctx, d, d.Size, ids.ESPSerial, found.add); err != nil {
		return "", err
	}
	return "the MBR, both GPTs and the ESP's FAT are as written", found.err()
}

func checkUKI(d format.Disk, table *disk.Table, c *contents) (string, error) {
	image, err := table.ReadUKI(d)
	if err != nil {
		return "", err
	}
	fileNames := func(dir string) (names []string) {
		entries, _ := c.root.ReadDir(dir) // if it cannot be listed, the UKI's copy does not match
		for _, e := range entries {
			names = append(names, path.Base(e.Path))
		}
		return names
	}
	origin := uki.Origin{ReadFile: c.root.ReadFile, FileNames: fileNames, Arch: c.manifest.Arch, KernelVersion: c.manifest.Kernel}
	sections, err := uki.Check(image, origin)
	if err != nil {
		return "", err
	}
	ids, err := c.idsWithRootHash(sections)
	if err != nil {
		return "", err
	}
	if err := checkCommandLine(sections.CommandLine, c.manifest, ids, table.Root); err != nil {
		return "", err
	}
	if sections.ReadList != nil { // release 0.1.0 wrote none
		if _, err := readlist.Decode(sections.ReadList, d.Size); err != nil {
			return "", err
		}
	}
	return "Linux " + sections.KernelVersion + "; the stub, the agent and the modules are the root's", nil
}

func checkCommandLine(line string, m *manifests.Manifest, ids disk.IDs, root disk.Partition) error {
	want := uki.CommandLineOf(m, ids)
	switch {
	case !slices.Contains(strings.Fields(line), "root=PARTUUID="+root.UUID):
		return fmt.Errorf("its command line, %q, does not name this disk's root", line)
	case !strings.HasSuffix(line, strings.Join(m.KernelArgs, " ")):
		return fmt.Errorf("its command line, %q, does not end in the manifest's kernelArgs", line)
	case m.Nodebake == version.Release() && line != want: // another release may have other arguments of its own
		return fmt.Errorf("its command line is %q, not %q", line, want)
	}
	return nil
}

// idsWithRootHash returns the identifiers that the disk should have. Some of a sealed one's follow from the root hash in its UKI.
func (c *contents) idsWithRootHash(sections *uki.Contents) (disk.IDs, error) {
	if c.manifest.Sealed == nil {
		return c.ids, nil
	}
	hash, err := hex.DecodeString(sections.Parameter(initrd.RootHashParameter))
	if err != nil || len(hash) != len(verity.Hash{}) {
		return disk.IDs{}, fmt.Errorf("the image is sealed, but the kernel's command line, %q, has no root hash",
			sections.CommandLine)
	}
	return c.ids.Sealed(verity.Hash(hash)), nil
}

func checkRootHash(ctx context.Context, d format.Disk, table *disk.Table, c *contents) (string, error) {
	if (c.manifest.Sealed != nil) != table.Sealed() {
		return "", errors.New("the manifest and the partition table disagree on whether the root is sealed")
	}
	if !table.Sealed() {
		return "", errNotApplicable
	}
	image, err := table.ReadUKI(d)
	if err != nil {
		return "", err
	}
	sections, err := uki.Parse(image)
	if err != nil {
		return "", err
	}
	ids, err := c.idsWithRootHash(sections)
	if err != nil {
		return "", err
	}
	hash := verity.Hash(ids.RootHash)
	if err := verity.Check(ctx, table.Root.On(d), table.Hash.On(d), hash); err != nil {
		return "", err
	}
	if table.Hash.UUID != ids.HashPartUUID() || table.State.UUID != ids.StatePartUUID() {
		return "", errors.New("the hash or state partition does not have the PARTUUID that the UKI looks for")
	}
	return hash.String(), nil
}

// checkSignature returns the UKI's signer. The UKI need not be signed, unless want is set.
func checkSignature(d format.Disk, table *disk.Table, want *x509.Certificate) (*x509.Certificate, string, error) {
	image, err := table.ReadUKI(d)
	if err != nil {
		return nil, "", err
	}
	signer, err := uki.SignedBy(image)
	switch {
	case err != nil:
		return nil, "", err
	case signer == nil && want == nil:
		return nil, "", errNotApplicable
	case signer == nil:
		return nil, "", errors.New("the UKI is not signed")
	case want != nil && !want.Equal(signer):
		return nil, "", fmt.Errorf("the UKI is signed by %s, not by %s", uki.IdentityOf(signer), uki.IdentityOf(want))
	}
	return signer, uki.IdentityOf(signer).String(), nil
}
