package lazydisk

import (
	"bytes"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/nodebake/nodebake/internal/spec/readlist"
	"github.com/nodebake/nodebake/internal/testenv"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Error(err)
	}
}

// newDisk has an image of eight blocks of the byte 7, and as many again of zeros.
func newDisk(t *testing.T, m Model) *Disk {
	dir := t.TempDir()
	check(t, os.WriteFile(dir+"/image", bytes.Repeat([]byte{7}, 8*blockSize), 0o400))
	d, err := Open(dir+"/image", 16*blockSize, m, dir)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { d.Close() })
	return d
}

func TestQEMUReadsWhatItWrote(t *testing.T) {
	d := newDisk(t, Model{Parallel: 1})
	socket := filepath.Join(t.TempDir(), "s")
	l, err := net.Listen("unix", socket)
	if err != nil {
		t.Fatal(err)
	}
	defer l.Close()
	go d.Serve(l)
	// qemu-io fails if a read does not find its pattern.
	testenv.Output(t, "qemu-io", "-f", "raw", "nbd+unix://?socket="+socket, "-c", "write -P 1 508k 8k", "-c", "write -P 2 6M 4k",
		"-c", "read -P 7 0 508k", "-c", "read -P 1 508k 8k", "-c", "read -P 7 516k 1M", "-c", "read -P 0 4M 2M", "-c", "read -P 2 6M 4k")
	if got := len(d.Loads()); got != 4 {
		t.Errorf("%d blocks have loaded", got)
	}
}

func TestDelaysAndCounts(t *testing.T) {
	d := newDisk(t, Model{Delay: time.Second, Parallel: 2})
	synctest.Test(t, func(t *testing.T) {
		takes := func(want time.Duration, what string, do func() error) {
			start := time.Now()
			check(t, do())
			if got := time.Since(start); got != want {
				t.Errorf("%s took %v, want %v", what, got, want)
			}
		}
		page := make([]byte, 4096)
		ahead := func(block int64) error {
			return d.read(make([]byte, readlist.ReadSize), block*blockSize+readlist.ReadOffset)
		}
		takes(time.Second, "reading ahead", func() error { return ahead(0) })
		takes(0, "a block that was read ahead", func() error { return d.read(page, 0) })
		takes(time.Second, "a cold write", func() error { return d.write(page, blockSize) })
		takes(2*time.Second, "three cold blocks", func() error { return d.read(make([]byte, 3*blockSize), 2*blockSize) })
		takes(0, "a block beyond the image", func() error { return d.read(page, 8*blockSize) })

		var background sync.WaitGroup
		background.Go(func() { check(t, ahead(5)) })
		background.Go(func() { check(t, ahead(6)) })
		time.Sleep(time.Second / 4)
		takes(time.Second*3/4, "a block that is on its way", func() error { return d.read(page, 5*blockSize) })
		background.Wait()
	})
	var got []string
	for _, l := range d.Loads() {
		got = append(got, fmt.Sprint(l.Block, l.ReadAhead, l.Used, l.Waited))
	}
	want := []string{
		"0 true true false", "1 false true true", "2 false true true", "3 false true true", "4 false true true", "5 true true true", "6 true false false",
	}
	if !slices.Equal(got, want) || d.AheadReads() != 3 {
		t.Errorf("got %q after %d reads ahead", got, d.AheadReads())
	}
}
