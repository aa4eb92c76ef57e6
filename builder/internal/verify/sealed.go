package verify

import (
	"context"
	"crypto/sha256"
	"crypto/x509"
	"encoding/hex"
	"errors"
	"fmt"

	"github.com/nodebake/nodebake/builder/internal/disk"
	boot "github.com/nodebake/nodebake/builder/internal/uki"
	"github.com/nodebake/nodebake/builder/internal/verity"
	"github.com/nodebake/nodebake/internal/initrd"
)

func (v *verifier) stateFileSystem(ctx context.Context) (string, error) {
	if !v.table.Sealed() {
		return "", errNotApplicable
	}
	return v.fileSystem(ctx, v.table.State)
}

// namedIDs returns the identifiers that the disk should have, given the root hash in its kernel image.
func (v *verifier) namedIDs(uki *boot.Contents) (disk.IDs, error) {
	if v.manifest.Sealed == nil {
		return v.ids, nil
	}
	hash, err := hex.DecodeString(uki.Parameter(initrd.RootHashParameter))
	if err != nil || len(hash) != len(verity.Hash{}) {
		return v.ids, fmt.Errorf("the image is sealed, but the kernel's command line, %q, has no root hash", uki.CommandLine)
	}
	return v.ids.Sealed(verity.Hash(hash)), nil
}

func (v *verifier) rootHash(ctx context.Context) (string, error) {
	if isSealed := v.manifest.Sealed != nil; isSealed != v.table.Sealed() {
		return "", errors.New("the manifest and the partition table disagree on whether the root is sealed")
	} else if !isSealed {
		return "", errNotApplicable
	}
	raw, err := v.table.ReadUKI(v.file)
	if err != nil {
		return "", err
	}
	uki, err := boot.ReadUKI(raw)
	if err != nil {
		return "", err
	}
	ids, err := v.namedIDs(uki)
	if err != nil {
		return "", err
	}
	hash := verity.Hash(ids.RootHash)
	if err := verity.Check(ctx, v.table.Root.On(v.file), v.table.Hash.On(v.file), hash); err != nil {
		return "", err
	}
	if v.table.Hash.UUID != ids.HashPartUUID() || v.table.State.UUID != ids.StatePartUUID() {
		return "", errors.New("the hash or state partition has another id than the kernel image looks for")
	}
	return hash.String(), nil
}

// signature checks the kernel image's, if it has one. It must have one if a signer is wanted.
func (v *verifier) signature(context.Context) (_ string, err error) {
	switch v.signer, err = v.file.Signer(); {
	case err != nil:
		return "", err
	case v.signer == nil && v.options.Signer == nil:
		return "", errNotApplicable
	case v.signer == nil:
		return "", errors.New("the kernel image is not signed")
	case v.options.Signer != nil && !v.options.Signer.Equal(v.signer):
		return "", fmt.Errorf("the kernel image is signed by %s, not by %s", describe(v.signer), describe(v.options.Signer))
	}
	return describe(v.signer), nil
}

func describe(c *x509.Certificate) string {
	return fmt.Sprintf("%s (SHA-256 %x)", c.Subject, sha256.Sum256(c.Raw))
}
