// Package readahead has a cloud load the blocks that a node will need from its volume's snapshot, many at once,
// before the boot asks for them one by one. /init starts it as a process of its own, which outlives the initramfs.
package readahead

import (
	"cmp"
	"fmt"
	"io"
	"slices"
	"sync"
	"time"
	"unsafe"

	"github.com/nodebake/nodebake/internal/spec/readlist"
)

const (
	// bootDepth and imageDepth are how many reads are in flight. They leave most of a disk's queue to others,
	// since I/O priorities mean nothing under the scheduler "none".
	bootDepth, imageDepth = 12, 8

	// A cold block takes at least coldDelay longer than one that has loaded.
	coldDelay = 10 * time.Millisecond
	// lazyScore is the score from which a disk is known to load lazily.
	lazyScore = 12
	// After warmLimit blocks in a row that were not cold, only one in sampleStep is read, until one is cold again.
	// That spares a disk that is local, throttled or already loaded.
	warmLimit, sampleStep = 24, 32
)

// reader reads blocks, and judges by the time that this takes whether it is of any use.
type reader struct {
	disk io.ReaderAt

	mu sync.Mutex
	// read counts blocks, and cold those of them that had to be loaded.
	read, cold int
	warmInARow int
	// score rises when a slow block is quick the second time, and falls when it is slow again, as on a throttled disk.
	score int
	err   error
}

// readAll reads extents in order, depth blocks at a time. It stops at the first error.
func (r *reader) readAll(extents []readlist.Extent, depth int) error {
	queue := make(chan int64)
	var workers sync.WaitGroup
	for range depth {
		workers.Go(func() {
			buffer := sector()
			for block := range queue {
				r.load(block, buffer)
			}
		})
	}
	buffer := sector()
	for blocks := range slices.Chunk(slices.Collect(readlist.Blocks(extents)), sampleStep) {
		r.mu.Lock()
		sampling, failed := r.warmInARow >= warmLimit, r.err != nil
		r.mu.Unlock()
		if failed {
			break
		}
		if last := len(blocks) - 1; sampling {
			if !r.load(blocks[last], buffer) {
				continue
			}
			blocks = blocks[:last]
		}
		for _, block := range blocks {
			queue <- block
		}
	}
	close(queue)
	workers.Wait()
	return r.err
}

// load reads a block, and reports whether it was cold.
func (r *reader) load(block int64, buffer []byte) (cold bool) {
	r.mu.Lock()
	lazy, failed := r.score >= lazyScore, r.err != nil
	r.mu.Unlock()
	if failed {
		return false
	}
	first, err := r.timeRead(block, buffer)
	cold = first >= coldDelay
	vote := 0
	if cold && !lazy && err == nil {
		var second time.Duration
		second, err = r.timeRead(block, buffer)
		cold, vote = first >= 2*second+coldDelay, -1
		if cold {
			vote = 1
		}
	}

	r.mu.Lock()
	defer r.mu.Unlock()
	r.err = cmp.Or(r.err, err)
	r.score += vote
	r.read++
	r.warmInARow++
	if cold {
		r.cold++
		r.warmInARow = 0
	}
	return cold
}

func (r *reader) timeRead(block int64, buffer []byte) (time.Duration, error) {
	start := time.Now()
	if _, err := r.disk.ReadAt(buffer, block*readlist.BlockSize+readlist.ReadOffset); err != nil {
		return 0, fmt.Errorf("read block %d: %w", block, err)
	}
	return time.Since(start), nil
}

// sector returns a buffer that is aligned for O_DIRECT.
func sector() []byte {
	const align = 4096
	buffer := make([]byte, align+readlist.ReadSize)
	return buffer[-uintptr(unsafe.Pointer(&buffer[0]))%align:][:readlist.ReadSize]
}
