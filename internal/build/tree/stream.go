package tree

import (
	"bufio"
	"context"
	"encoding/gob"
	"fmt"
	"io"
)

// streamHeader starts a stream. Each entry follows, and after the first name of a file its content.
type streamHeader struct {
	Format  int
	Note    []byte
	Entries int
}

// Send writes the tree with its content, for Receive in the same release of nodebake.
func (t *Tree) Send(ctx context.Context, w io.Writer) error {
	enc := gob.NewEncoder(w)
	if err := enc.Encode(streamHeader{format, t.Note, len(t.Entries)}); err != nil {
		return err
	}
	sent := map[uint32]bool{}
	for _, e := range t.Entries {
		if ctx.Err() != nil {
			return context.Cause(ctx)
		}
		bare := e
		bare.Data = Data{}
		if err := enc.Encode(bare); err != nil {
			return err
		}
		if e.Type != File || sent[e.LinkID] {
			continue
		}
		sent[e.LinkID] = e.LinkID != 0
		content, err := e.Open()
		if err != nil {
			return err
		}
		_, err = io.CopyN(w, content, e.Size)
		if _ = content.Close(); err != nil {
			return fmt.Errorf("%s: %w", e.Path, err)
		}
	}
	return nil
}

// Receive fills an empty builder with what Send wrote, checking each file against its digest.
func (b *Builder) Receive(ctx context.Context, stream io.Reader) error {
	r := bufio.NewReader(stream) // with this, gob reads no further than it must
	dec := gob.NewDecoder(r)
	var h streamHeader
	if err := dec.Decode(&h); err != nil {
		return err
	}
	if h.Format != format {
		return fmt.Errorf("the tree has the format %d, not %d", h.Format, format)
	}
	b.Note = h.Note
	firstName := map[uint32]Entry{}
	for range h.Entries {
		if ctx.Err() != nil {
			return context.Cause(ctx)
		}
		var e Entry
		if err := dec.Decode(&e); err != nil {
			return err
		}
		// A stream has no say in which of the host's files are read.
		e.Data, b.links = Data{}, max(b.links, e.LinkID)
		if first, seen := firstName[e.LinkID]; seen {
			first.Path = e.Path
			e = first
		} else if e.Type == File {
			stored := e
			if err := b.spent.reserve(e.Path, uint64(e.Size)); err != nil {
				return err
			}
			if err := b.store(&stored, io.LimitReader(r, e.Size)); err != nil {
				return err
			}
			if stored.Size != e.Size || stored.SHA256 != e.SHA256 {
				return fmt.Errorf("%s does not have its digest", e.Path)
			}
			if e = stored; e.LinkID != 0 {
				firstName[e.LinkID] = e
			}
		}
		if err := b.Add(e); err != nil {
			return err
		}
	}
	return nil
}
