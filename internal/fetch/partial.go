package fetch

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
)

// partial is a download under way, with the digests of what it holds so far.
type partial struct {
	file   *os.File
	size   int64
	want   Want
	sums   verifier
	report func(done, total int64)
}

// openPartial resumes from whatever an earlier build left in the file.
func openPartial(name string, want Want, sums verifier) (*partial, error) {
	f, err := os.OpenFile(name, os.O_RDWR|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return nil, localError{err}
	}
	size, err := hashExisting(f, sums)
	if err != nil {
		_ = f.Close()
		return nil, localError{err}
	}
	return &partial{file: f, size: size, want: want, sums: sums}, nil
}

func hashExisting(f *os.File, sums verifier) (size int64, err error) {
	info, err := f.Stat()
	if err != nil {
		return 0, err
	}
	return io.CopyN(sums, f, info.Size())
}

// fill appends the rest of the file from s.
func (p *partial) fill(ctx context.Context, s Source) (resumed bool, err error) {
	offset := p.size
	// With no digest, nothing would show that two halves belong to different files.
	if !p.want.pinned() || p.want.MaxSize > 0 && offset >= p.want.MaxSize {
		offset = 0
	}
	body, err := s.Open(ctx, offset)
	if err != nil {
		return false, err
	}
	defer body.Close()
	resumed = body.Offset > 0
	if !resumed {
		if err := p.truncate(); err != nil {
			return false, err
		}
	}
	buf := make([]byte, 256<<10)
	for ctx.Err() == nil {
		n, readErr := body.Read(buf)
		if limit := p.want.MaxSize; limit > 0 && p.size+int64(n) > limit {
			return resumed, cmp.Or(p.truncate(), fmt.Errorf("it is larger than the %d bytes that it should have", limit))
		}
		if n > 0 {
			if _, err := p.file.Write(buf[:n]); err != nil {
				return resumed, localError{err}
			}
			_, _ = p.sums.Write(buf[:n])
			p.size += int64(n)
			p.report(p.size, cmp.Or(body.Size, p.want.MaxSize))
		}
		if errors.Is(readErr, io.EOF) {
			return resumed, nil
		}
		if readErr != nil {
			return resumed, readErr
		}
	}
	return resumed, context.Cause(ctx)
}

func (p *partial) truncate() error {
	if p.size == 0 {
		return nil
	}
	if err := p.file.Truncate(0); err != nil {
		return localError{err}
	}
	p.size = 0
	p.sums.reset()
	return nil
}

// close keeps the file for a later build if there is anything in it to resume.
func (p *partial) close() {
	_ = p.file.Close()
	if p.size == 0 {
		_ = os.Remove(p.file.Name())
	}
}
