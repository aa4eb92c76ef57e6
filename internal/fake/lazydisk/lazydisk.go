// Package lazydisk is a model of a cloud's volume that loads each block from a snapshot when it is first used.
// It serves a raw image to QEMU over NBD, and records which blocks the guest has waited for.
package lazydisk

import (
	"errors"
	"io"
	"os"
	"slices"
	"sync"
	"time"

	"github.com/nodebake/nodebake/internal/spec/readlist"
)

const blockSize = readlist.BlockSize

// Model says how fast blocks load.
type Model struct {
	// Delay is how long one block takes, and Parallel how many load at once. The others wait their turn.
	Delay    time.Duration
	Parallel int
}

// EBS follows public reports of a new EBS volume: about 5 MB/s for one reader, and 100 MB/s for many.
// docs/reference/readahead.md has the source, and what the model leaves out.
var EBS = Model{Delay: 100 * time.Millisecond, Parallel: 20}

// Load is the loading of one block.
type Load struct {
	Block int64
	// At is when the block was first asked for, and ReadAhead whether the read-ahead asked.
	At        time.Time
	ReadAhead bool
	// Used says that something other than the read-ahead has read or written the block,
	// and Waited that it did so before the block had loaded.
	Used, Waited bool

	done time.Time
}

// Disk is a volume. The part that the image covers starts cold, zeros included. The image is never written to.
type Disk struct {
	model           Model
	image, changes  *os.File
	imageSize, size int64

	mu    sync.Mutex
	loads map[int64]*Load
	// busyUntil has, for each of the model's parallel loads, when it can take another block.
	busyUntil []time.Time
	// copied has the blocks whose content is in changes.
	copied     map[int64]bool
	aheadReads int
}

// Open returns a volume of size bytes that starts with a raw image. It keeps what is written in dir.
func Open(image string, size int64, m Model, dir string) (*Disk, error) {
	d := &Disk{model: m, size: size, loads: map[int64]*Load{}, busyUntil: make([]time.Time, m.Parallel), copied: map[int64]bool{}}
	info, err := os.Stat(image)
	if err != nil {
		return nil, err
	}
	d.imageSize = info.Size()
	if d.imageSize%blockSize != 0 || size%blockSize != 0 || size < d.imageSize || m.Parallel < 1 {
		return nil, errors.New("a lazy disk needs an image and a size of whole blocks, room for the image, and a model that loads blocks")
	}
	if d.image, err = os.Open(image); err != nil {
		return nil, err
	}
	if d.changes, err = os.CreateTemp(dir, "changes"); err != nil {
		return nil, errors.Join(err, d.image.Close())
	}
	return d, errors.Join(os.Remove(d.changes.Name()), d.changes.Truncate(size))
}

// Close discards what was written.
func (d *Disk) Close() error { return errors.Join(d.image.Close(), d.changes.Close()) }

// Loads returns the blocks that were asked for so far, in that order.
func (d *Disk) Loads() []Load {
	d.mu.Lock()
	defer d.mu.Unlock()
	loads := make([]Load, 0, len(d.loads))
	for _, l := range d.loads {
		loads = append(loads, *l)
	}
	slices.SortFunc(loads, func(a, b Load) int {
		if order := a.At.Compare(b.At); order != 0 {
			return order
		}
		return int(a.Block - b.Block)
	})
	return loads
}

// AheadReads returns how many requests the read-ahead has made, for cold blocks or not.
func (d *Disk) AheadReads() int {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.aheadReads
}

// load waits until the blocks of a request have loaded.
func (d *Disk) load(offset, length int64, readAhead bool) {
	d.mu.Lock()
	if readAhead {
		d.aheadReads++
	}
	now := time.Now()
	var wait time.Duration
	for block := offset / blockSize; block*blockSize < min(offset+length, d.imageSize); block++ {
		l := d.loads[block]
		if l == nil {
			l = &Load{Block: block, At: now, ReadAhead: readAhead, done: d.schedule(now)}
			d.loads[block] = l
		}
		if !readAhead {
			l.Used, l.Waited = true, l.Waited || l.done.After(now)
		}
		wait = max(wait, l.done.Sub(now))
	}
	d.mu.Unlock()
	time.Sleep(wait)
}

// schedule returns when a block that is asked for now will have loaded.
func (d *Disk) schedule(now time.Time) time.Time {
	start := slices.MinFunc(d.busyUntil, time.Time.Compare)
	i := slices.Index(d.busyUntil, start)
	if start.Before(now) {
		start = now
	}
	d.busyUntil[i] = start.Add(d.model.Delay)
	return d.busyUntil[i]
}

// read recognises the read-ahead by its requests: Linux makes no other of one sector in the middle of a block.
func (d *Disk) read(p []byte, offset int64) error {
	d.load(offset, int64(len(p)), len(p) == readlist.ReadSize && offset%blockSize == readlist.ReadOffset)
	for len(p) > 0 {
		from := d.changes
		d.mu.Lock()
		if offset < d.imageSize && !d.copied[offset/blockSize] {
			from = d.image
		}
		d.mu.Unlock()
		n, err := from.ReadAt(p[:min(int64(len(p)), blockSize-offset%blockSize)], offset)
		if err != nil {
			return err
		}
		p, offset = p[n:], offset+int64(n)
	}
	return nil
}

func (d *Disk) write(p []byte, offset int64) error {
	d.load(offset, int64(len(p)), false)
	d.mu.Lock()
	defer d.mu.Unlock()
	for block := offset / blockSize; block*blockSize < min(offset+int64(len(p)), d.imageSize); block++ {
		if d.copied[block] {
			continue
		}
		if _, err := io.Copy(io.NewOffsetWriter(d.changes, block*blockSize), io.NewSectionReader(d.image, block*blockSize, blockSize)); err != nil {
			return err
		}
		d.copied[block] = true
	}
	_, err := d.changes.WriteAt(p, offset)
	return err
}
