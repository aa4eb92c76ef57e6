package readahead

import (
	"errors"
	"slices"
	"sync"
	"syscall"
	"testing"
	"testing/synctest"
	"time"
	"unsafe"

	"github.com/nodebake/nodebake/internal/spec/readlist"
)

const blocks = 4000

// fakeDisk takes as long for a read as delay says.
type fakeDisk struct {
	delay func(block int64, loaded bool) (time.Duration, error)

	mu                       sync.Mutex
	loaded                   [blocks]bool
	reads, inFlight, deepest int
}

func (d *fakeDisk) ReadAt(p []byte, offset int64) (int, error) {
	if len(p) != 512 || offset%512 != 0 || uintptr(unsafe.Pointer(&p[0]))%4096 != 0 {
		return 0, syscall.EINVAL // as O_DIRECT does
	}
	block := offset / readlist.BlockSize
	d.mu.Lock()
	d.reads++
	d.inFlight++
	d.deepest = max(d.deepest, d.inFlight)
	delay, err := d.delay(block, d.loaded[block])
	d.mu.Unlock()
	time.Sleep(delay)
	d.mu.Lock()
	defer d.mu.Unlock()
	d.inFlight--
	d.loaded[block] = true
	return len(p), err
}

func (d *fakeDisk) readAll(t *testing.T) (r *reader, err error) {
	r = &reader{disk: d}
	synctest.Test(t, func(*testing.T) { err = r.readAll([]readlist.Extent{{Length: blocks}}, imageDepth) })
	return r, err
}

// lazyDisk is cold where cold says.
func lazyDisk(cold func(block int64) bool) *fakeDisk {
	return &fakeDisk{delay: func(block int64, loaded bool) (time.Duration, error) {
		if loaded || !cold(block) {
			return time.Millisecond, nil
		}
		return 100 * time.Millisecond, nil
	}}
}

func TestLazyDiskIsReadOnceAndInParallel(t *testing.T) {
	d := lazyDisk(func(int64) bool { return true })
	r, err := d.readAll(t)
	if err != nil || slices.Contains(d.loaded[:], false) || r.cold != blocks || d.deepest != imageDepth || d.reads > blocks+30 {
		t.Errorf("%d reads, %d at once, found %d cold blocks: %v", d.reads, d.deepest, r.cold, err)
	}
}

func TestResumingSkipsWhatHasLoaded(t *testing.T) {
	const firstCold = 3001
	d := lazyDisk(func(block int64) bool { return block >= firstCold })
	_, err := d.readAll(t)
	if err != nil || slices.Contains(d.loaded[firstCold:], false) || d.reads > blocks-firstCold+200 {
		t.Errorf("%d reads left block %d cold: %v", d.reads, firstCold+slices.Index(d.loaded[firstCold:], false), err)
	}
}

func TestOtherDisksAreOnlySampled(t *testing.T) {
	for name, delay := range map[string]func(d *fakeDisk) time.Duration{
		"local":     func(*fakeDisk) time.Duration { return 100 * time.Microsecond },
		"slow":      func(*fakeDisk) time.Duration { return 40 * time.Millisecond },
		"throttled": func(d *fakeDisk) time.Duration { return time.Duration(d.inFlight) * time.Second / 120 },
	} {
		d := &fakeDisk{}
		d.delay = func(int64, bool) (time.Duration, error) { return delay(d), nil }
		if _, err := d.readAll(t); err != nil || d.reads > blocks/10 {
			t.Errorf("a %s disk got %d reads: %v", name, d.reads, err)
		}
	}
}

func TestFirstErrorEndsIt(t *testing.T) {
	d := &fakeDisk{delay: func(block int64, _ bool) (time.Duration, error) {
		if block == 5 {
			return 0, syscall.EIO
		}
		return time.Second, nil
	}}
	if _, err := d.readAll(t); !errors.Is(err, syscall.EIO) || d.reads > 2*imageDepth {
		t.Errorf("%d reads gave %v", d.reads, err)
	}
}
