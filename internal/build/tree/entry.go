// Package tree describes file trees without putting them on the host: a sorted
// index over data that lies in the cache. Owners, device nodes and xattrs are
// therefore plain values that take no privilege, and no name or link in an
// archive can reach the host's files.
package tree

import (
	"crypto/sha256"
	"fmt"
	"io"

	"github.com/nodebake/nodebake/internal/cache"
)

// Epoch is the time, in Unix seconds, of everything in an image that has no time of its own.
const Epoch = 1735689600 // 2025-01-01T00:00:00Z

// BlockSize is the unit of holes, and the alignment of files' data in the cache.
const BlockSize = 4096

// Type is the kind of an entry.
type Type uint8

// The kinds of entry.
const (
	Dir Type = iota + 1
	File
	Symlink
	CharDevice
	BlockDevice
	FIFO
	// Deleted removes a path, and all below it, from earlier layers.
	Deleted
)

var typeNames = [...]string{
	"unknown entry", "directory", "file", "symlink", "character device", "block device", "named pipe", "deletion",
}

func (t Type) String() string {
	if int(t) >= len(typeNames) {
		return typeNames[0]
	}
	return typeNames[t]
}

// Entry is one name in a tree.
type Entry struct {
	Path     string // absolute and clean; "/" is the root
	Type     Type
	Mode     uint32 // permissions with setuid, setgid and sticky: at most 0o7777
	UID, GID uint32
	// User and Group, where set, are names that a merge turns into UID and GID.
	User, Group string
	// ModTime is in Unix seconds; nil stands for Epoch.
	ModTime      *Time
	Xattrs       []Xattr // sorted by name
	Target       string  // of a symlink
	Major, Minor uint32  // of a device

	Size   int64 // of a file
	SHA256 [sha256.Size]byte
	Data   Data

	// LinkID, unless 0, is shared by the names in one tree that are hard links to
	// one inode. Each of them carries the whole description.
	LinkID uint32
	// Implied marks a directory that is only there to hold something else. It never
	// alters a directory that another layer gives.
	Implied bool
	// Opaque marks an entry that takes the place of whatever earlier layers have
	// there, even a directory with content.
	Opaque bool
	// Shadowed marks an entry of a merge that a later layer replaced or deleted.
	// It is not in the image, but keeps its space there so that its neighbours do not move.
	Shadowed bool
}

// Time is a moment in whole Unix seconds.
type Time struct{ Unix int64 }

// Xattr is an extended attribute, with its value as getxattr(2) gives it.
type Xattr struct {
	Name  string
	Value []byte
}

// Data says where a file's content is: in Bytes, or else from Offset in the host's File.
type Data struct {
	Bytes  []byte
	File   string
	Offset int64
	// Holes are the long runs of zeros, in order, in whole blocks from the start of
	// the content. They read as zeros at the source too, and need no room on a disk.
	Holes []Span
	// Sums has the CRC-32C of each block of the content in File. Read that through Entry.Open, which checks them.
	Sums []byte

	// cache, if set, is notified of corruption.
	cache *cache.Cache
}

// Span is a range of bytes.
type Span struct{ Offset, Length int64 }

// AppendSpan adds a range to spans. It extends the last span if that ends at offset.
func AppendSpan(spans []Span, offset, length int64) []Span {
	if last := len(spans) - 1; last >= 0 && spans[last].Offset+spans[last].Length == offset {
		spans[last].Length += length
		return spans
	}
	return append(spans, Span{offset, length})
}

// Group is the part of a merged tree that one layer gave, with final paths and
// numeric owners. Over all the groups of a merge, the entries that are not
// Shadowed name each path once, the root included, and each one's parent is a
// directory in one of the groups. None is Deleted. They may be the layer's own, and must not be changed.
type Group struct {
	Name    string
	Entries []*Entry
}

// Seconds returns the entry's modification time.
func (e *Entry) Seconds() int64 {
	if e.ModTime == nil {
		return Epoch
	}
	return e.ModTime.Unix
}

func (e *Entry) hasOwner() bool { return e.UID != 0 || e.GID != 0 || e.User != "" || e.Group != "" }

// ReadAll returns a file's content.
func (e *Entry) ReadAll() ([]byte, error) {
	if e.Size > maxReadAll {
		return nil, fmt.Errorf("read %s: it is larger than %d MiB, which is the limit for such a file", e.Path, maxReadAll>>20)
	}
	r, err := e.Open()
	if err != nil {
		return nil, err
	}
	defer r.Close()
	data := make([]byte, e.Size)
	if _, err := io.ReadFull(r, data); err != nil {
		return nil, fmt.Errorf("read %s: %w", e.Path, err)
	}
	return data, nil
}

// NewFile returns a file that root owns, with its content in memory.
func NewFile(path string, mode uint32, content []byte) Entry {
	return Entry{
		Path: path, Type: File, Mode: mode,
		Size: int64(len(content)), SHA256: sha256.Sum256(content), Data: Data{Bytes: content},
	}
}

// NewDir returns a directory that root owns.
func NewDir(path string, mode uint32) Entry {
	return Entry{Path: path, Type: Dir, Mode: mode}
}

// NewSymlink returns a symlink that root owns.
func NewSymlink(path, target string) Entry {
	return Entry{Path: path, Type: Symlink, Mode: 0o777, Target: target}
}

func impliedDir(path string) Entry {
	return Entry{Path: path, Type: Dir, Mode: 0o755, Implied: true}
}
