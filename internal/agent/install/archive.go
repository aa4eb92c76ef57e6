package install

import (
	"archive/tar"
	"context"
	"errors"
	"io"
	"strings"

	"github.com/nodebake/nodebake/internal/agent/fault"
	"github.com/nodebake/nodebake/internal/spec/bundle"
)

// archive is a cursor over a bundle's members. Read returns the content of the current one.
type archive struct {
	*bundle.Reader
	// member is the current member, or nil after the last.
	member *tar.Header
}

// openArchive returns an archive that is at the first member after the index.
func openArchive(ctx context.Context, from io.Reader) (*archive, error) {
	reader, err := bundle.NewReader(ctx, from)
	if err != nil {
		return nil, fault.New(fault.Bundle, "%w", err)
	}
	a := &archive{Reader: reader}
	if err := a.advance(); err != nil {
		a.Close()
		return nil, err
	}
	return a, nil
}

func (a *archive) advance() error {
	member, err := a.Next()
	if err != nil && !errors.Is(err, io.EOF) {
		return fault.New(fault.Bundle, "%w", err)
	}
	a.member = member
	return nil
}

// each consumes members for as long as their names have a prefix, and calls use with the rest of each name.
func (a *archive) each(prefix string, use func(rest string) error) error {
	for a.member != nil && strings.HasPrefix(a.member.Name, prefix) {
		if err := use(a.member.Name[len(prefix):]); err != nil {
			return err
		}
		if err := a.advance(); err != nil {
			return err
		}
	}
	return nil
}

// skip consumes members for as long as their names have a prefix.
func (a *archive) skip(prefix string) error { return a.each(prefix, func(string) error { return nil }) }
