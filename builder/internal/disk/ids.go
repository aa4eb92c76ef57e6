package disk

import (
	"crypto/sha256"
	"encoding/binary"

	"github.com/google/uuid"

	"github.com/nodebake/nodebake/internal/initrd"
)

// IDs are the identifiers on a disk. The UUIDs are in the byte order in which
// they are printed, which is also how ext4 stores RootFS.
type IDs struct {
	Disk, ESP, Root, RootFS [16]byte
	ESPSerial               uint32
	// Only a sealed disk uses these.
	Hash, State, StateFS [16]byte
	RootHash             [32]byte
}

// NewIDs derives identifiers from a seed, which should differ between images.
func NewIDs(seed []byte) IDs {
	derive := func(purpose string) [16]byte {
		// Version 4, though not random: it is what every tool and firmware expects.
		return uuid.NewHash(sha256.New(), uuid.Nil, append([]byte(purpose+"\x00"), seed...), 4)
	}
	serial := derive("esp serial")
	return IDs{
		Disk: derive("disk"), ESP: derive("esp"), Root: derive("root"), RootFS: derive("root file system"),
		State: derive("state"), StateFS: derive("state file system"),
		ESPSerial: binary.BigEndian.Uint32(serial[:]),
	}
}

// Sealed returns the identifiers of a disk with this root hash.
func (ids IDs) Sealed(rootHash [32]byte) IDs {
	ids.RootHash = rootHash
	ids.Root, ids.Hash = initrd.PartUUIDs(rootHash)
	return ids
}

// HashPartUUID returns the hash partition's PARTUUID.
func (ids IDs) HashPartUUID() string { return uuid.UUID(ids.Hash).String() }

// StatePartUUID returns the state partition's PARTUUID.
func (ids IDs) StatePartUUID() string { return uuid.UUID(ids.State).String() }

// RootPartUUID returns what root=PARTUUID= takes.
func (ids IDs) RootPartUUID() string { return uuid.UUID(ids.Root).String() }
