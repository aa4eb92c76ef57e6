package cache

import (
	"errors"
	"fmt"
	"log/slog"
	"sync/atomic"
	"syscall"
)

// CorruptError says that a file in the cache does not hold what was written to it.
type CorruptError struct {
	File string
	Err  error
}

func (e *CorruptError) Error() string {
	return fmt.Sprintf("the cache's file %s is corrupt: %v", e.File, e.Err)
}

// Unwrap includes EBADMSG, Linux's errno for a bad checksum, because only an errno comes back from a sandbox.
func (e *CorruptError) Unwrap() []error { return []error{syscall.EBADMSG, e.Err} }

// ErrChecksum is the usual cause of a CorruptError.
var ErrChecksum = errors.New("it does not match its checksum")

// IsCorrupt reports whether err comes from a CorruptError, in this process or in a sandbox.
func IsCorrupt(err error) bool { return errors.Is(err, syscall.EBADMSG) }

// integrity is what one user of the cache knows about corruption.
type integrity struct {
	log        *slog.Logger
	lazy       atomic.Bool
	corruption atomic.Pointer[CorruptError]
}

// SetLog says where to warn of corrupt entries. Call it before any other method.
func (c *Cache) SetLog(log *slog.Logger) { c.integrity.log = log }

// LogCorrupt warns of an entry that counts as absent.
func (c *Cache) LogCorrupt(path string, cause error) {
	if c.integrity.log != nil {
		c.integrity.log.Warn("discarded a corrupt cache entry", "path", path, "error", cause.Error())
	}
}

// Lazy reports whether a tree's data is checked only as it is read, and not also when the tree is looked up.
func (c *Cache) Lazy() bool { return c.integrity.lazy.Load() }

// ReportCorruption records a failed read, so that it counts even if the reader's caller ignores the error.
func (c *Cache) ReportCorruption(err *CorruptError) { c.integrity.corruption.CompareAndSwap(nil, err) }

// Corruption returns the first failed read, or nil. Nothing that was made since may be stored or shipped.
func (c *Cache) Corruption() error {
	if err := c.integrity.corruption.Load(); err != nil {
		return err
	}
	return nil
}

// Attempt runs work without the check at look-up, which saves a pass over all data. If work meets corruption, it
// runs again with that check, which finds and rebuilds every corrupt tree at once. work must be safe to repeat,
// and must call Corruption before it lets anything out.
func (c *Cache) Attempt(work func() error) error {
	c.integrity.lazy.Store(true)
	err := work()
	c.integrity.lazy.Store(false)
	if err == nil || c.Corruption() == nil && !IsCorrupt(err) {
		return err
	}
	c.integrity.corruption.Store(nil)
	return work()
}
