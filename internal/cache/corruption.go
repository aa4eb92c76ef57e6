package cache

import (
	"errors"
	"fmt"
	"log/slog"
	"sync/atomic"
	"syscall"
)

// DamagedError says that a file in the cache does not hold what was written to it.
type DamagedError struct {
	File string
	Err  error
}

func (e *DamagedError) Error() string {
	return fmt.Sprintf("the cache's file %s is damaged: %v", e.File, e.Err)
}

// Unwrap includes EBADMSG, Linux's errno for a bad checksum, because only an errno comes back from a sandbox.
func (e *DamagedError) Unwrap() []error { return []error{syscall.EBADMSG, e.Err} }

// ErrChecksum is the usual cause of a DamagedError.
var ErrChecksum = errors.New("it does not match its checksum")

// IsDamage reports whether err comes from a DamagedError, in this process or in a sandbox.
func IsDamage(err error) bool { return errors.Is(err, syscall.EBADMSG) }

// integrity is what one user of the cache knows about damage.
type integrity struct {
	log    *slog.Logger
	lazy   atomic.Bool
	damage atomic.Pointer[DamagedError]
}

// SetLog says where to warn of damaged entries. Call it before any other method.
func (c *Cache) SetLog(log *slog.Logger) { c.integrity.log = log }

// LogDamage warns of an entry that counts as absent.
func (c *Cache) LogDamage(path string, cause error) {
	if c.integrity.log != nil {
		c.integrity.log.Warn("discarded a damaged cache entry", "path", path, "error", cause.Error())
	}
}

// Lazy reports whether a tree's data is checked only as it is read, and not also when the tree is looked up.
func (c *Cache) Lazy() bool { return c.integrity.lazy.Load() }

// ReportDamage records a failed read, so that it counts even if the reader's caller ignores the error.
func (c *Cache) ReportDamage(err *DamagedError) { c.integrity.damage.CompareAndSwap(nil, err) }

// Damage returns the first failed read, or nil. Nothing that was made since may be stored or shipped.
func (c *Cache) Damage() error {
	if err := c.integrity.damage.Load(); err != nil {
		return err
	}
	return nil
}

// Attempt runs work without the check at look-up, which saves a pass over all data. If work meets damage, it
// runs again with that check, which finds and rebuilds every damaged tree at once. work must be safe to repeat,
// and must ask Damage before it lets anything out.
func (c *Cache) Attempt(work func() error) error {
	c.integrity.lazy.Store(true)
	err := work()
	c.integrity.lazy.Store(false)
	if err == nil || c.Damage() == nil && !IsDamage(err) {
		return err
	}
	c.integrity.damage.Store(nil)
	return work()
}
