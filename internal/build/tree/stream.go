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
		if err := e.copyTo(w); err != nil {
			return err
		}
	}
	return nil
}

func (e *Entry) copyTo(w io.Writer) error {
	content, err := e.Open()
	if err != nil {
		return err
	}
	defer content.Close()
	if _, err := io.CopyN(w, content, e.Size); err != nil {
		return fmt.Errorf("%s: %w", e.Path, err)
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
		e.Data = Data{} // a stream must not choose which of the host's files are read
		b.links = max(b.links, e.LinkID)
		if first, seen := firstName[e.LinkID]; seen {
			first.Path = e.Path
			e = first
		} else if e.Type == File {
			if err := b.receiveContent(&e, r); err != nil {
				return err
			}
			if e.LinkID != 0 {
				firstName[e.LinkID] = e
			}
		}
		if err := b.Add(e); err != nil {
			return err
		}
	}
	return nil
}

func (b *Builder) receiveContent(e *Entry, r io.Reader) error {
	size, sum := e.Size, e.SHA256
	if err := b.budget.reserve(e.Path, uint64(size)); err != nil {
		return err
	}
	if err := b.store(e, io.LimitReader(r, size)); err != nil {
		return err
	}
	if e.Size != size || e.SHA256 != sum {
		return fmt.Errorf("%s does not have its digest", e.Path)
	}
	return nil
}
