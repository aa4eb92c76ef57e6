package uki

import (
	"encoding/hex"

	"github.com/nodebake/nodebake/builder/internal/disk"
	"github.com/nodebake/nodebake/manifests"
)

// CommandLineOf returns the kernel's command line for the image that has this manifest and these identifiers.
func CommandLineOf(m *manifests.Manifest, ids disk.IDs) string {
	if m.Sealed != nil {
		return SealedCommandLine(m.Arch, ids.RootPartUUID(), hex.EncodeToString(ids.RootHash[:]), ids.StatePartUUID(), m.KernelArgs)
	}
	return CommandLine(m.Arch, ids.RootPartUUID(), m.KernelArgs)
}
