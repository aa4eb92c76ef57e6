package cache

import (
	"context"
	"errors"
	"fmt"
	"os"
	"time"

	"golang.org/x/sys/unix"

	"github.com/nodebake/nodebake/internal/retry"
)

const lockPoll = 25 * time.Millisecond

// Lock waits until no other goroutine or process holds the named lock.
func (c *Cache) Lock(ctx context.Context, name string) (unlock func(), err error) {
	path, err := c.Use(Locks, Key(name))
	if err != nil {
		return nil, fmt.Errorf("lock the cache: %w", err)
	}
	return LockFile(ctx, path, 0o600, nil)
}

// LockFile is Lock for any file, which it creates. waiting, if set, is called once if another holds the lock.
func LockFile(ctx context.Context, path string, mode os.FileMode, waiting func()) (unlock func(), err error) {
	f, err := os.OpenFile(path, os.O_RDWR|os.O_CREATE, mode)
	if err != nil {
		return nil, err
	}
	// A blocking flock cannot be cancelled, so poll.
	_, err = retry.Poll(ctx, retry.Every(lockPoll), retry.Forever, func() (bool, error) {
		held, err := tryLock(f)
		if err != nil {
			return false, &os.PathError{Op: "lock", Path: path, Err: err}
		}
		if !held && waiting != nil {
			waiting()
			waiting = nil
		}
		return held, nil
	})
	if err != nil {
		_ = f.Close()
		return nil, err
	}
	return func() { _ = f.Close() }, nil
}

func tryLock(f *os.File) (held bool, err error) {
	err = unix.Flock(int(f.Fd()), unix.LOCK_EX|unix.LOCK_NB)
	if errors.Is(err, unix.EWOULDBLOCK) || errors.Is(err, unix.EINTR) {
		return false, nil
	}
	return err == nil, err
}
