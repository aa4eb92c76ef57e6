package tree

import (
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
)

// Digest returns the SHA-256, in hex, of everything about the trees that can reach an image.
func Digest(trees ...*Tree) string {
	h := sha256.New()
	var record []byte
	number := func(numbers ...int64) {
		for _, n := range numbers {
			record = binary.AppendVarint(record, n)
		}
	}
	text := func(texts ...string) {
		for _, s := range texts {
			number(int64(len(s)))
			record = append(record, s...)
		}
	}
	for _, t := range trees {
		// Hard links count by the order of their first names, not by the order they were made in.
		links := map[uint32]int64{0: 0}
		for i := range t.Entries {
			e := &t.Entries[i]
			if _, seen := links[e.LinkID]; !seen {
				links[e.LinkID] = int64(len(links))
			}
			record = append(record[:0], e.SHA256[:]...)
			text(e.Path, e.User, e.Group, e.Target)
			number(int64(e.Type), int64(e.Mode), int64(e.UID), int64(e.GID), e.Seconds(), int64(e.Major), int64(e.Minor), e.Size,
				links[e.LinkID], bit(e.Implied), bit(e.Opaque), int64(len(e.Xattrs)))
			for _, x := range e.Xattrs {
				text(x.Name, string(x.Value))
			}
			h.Write(record)
		}
	}
	return hex.EncodeToString(h.Sum(nil))
}

func bit(b bool) int64 {
	if b {
		return 1
	}
	return 0
}
