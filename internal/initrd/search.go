package initrd

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"github.com/nodebake/nodebake/internal/initrd/gpt"
)

// warnAfter is how long the search waits before it logs what it has seen.
const warnAfter = 10 * time.Second

// search finds partitions among disks that are still appearing.
type search struct {
	sys, dev string
	modules  *loader
	wait     func(context.Context) // until devices may have changed
	log      func(string)
}

// find returns the device node of a partition. It waits forever if wait is 0.
func (s *search) find(ctx context.Context, partUUID string, wait time.Duration) (string, error) {
	if wait > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, wait)
		defer cancel()
	}
	start, warned := time.Now(), false
	for {
		device, seen := s.scan(partUUID)
		switch {
		case device != "":
			return device, nil
		case s.modules.next():
			continue
		case ctx.Err() != nil:
			return "", fmt.Errorf("no partition with PARTUUID=%s appeared in %v\n%s\n%s\n"+
				"  Attach the disk through virtio, NVMe, Hyper-V or Xen; if it is only slow, add rootwait=SECONDS to base.kernelArgs",
				partUUID, wait, seen, s.modules.report())
		case !warned && time.Since(start) > warnAfter:
			warned = true
			s.log(fmt.Sprintf("still waiting for PARTUUID=%s\n%s\n%s", partUUID, seen, s.modules.report()))
		}
		s.wait(ctx)
	}
}

// scan checks each disk once. If it finds no device, it describes what it saw.
func (s *search) scan(partUUID string) (device, seen string) {
	var lines []string
	disks, _ := os.ReadDir(filepath.Join(s.sys, "block"))
	for _, d := range disks {
		disk := d.Name()
		// Hidden disks are the paths to an NVMe namespace, which is listed as well.
		if hidden, _ := readAttribute(s.sys, "block", disk, "hidden"); hidden == "1" {
			continue
		}
		sectors := s.number(disk, "size") // of 512 bytes, whatever the disk's own are
		if sectors == 0 {
			continue
		}
		heading := fmt.Sprintf("  disk %s (%d MiB)", disk, sectors>>11)
		entries, err := s.readTable(disk)
		if err != nil {
			lines = append(lines, fmt.Sprintf("%s: %v", heading, err))
			continue
		}
		lines = append(lines, heading)
		for i, e := range entries {
			if e.Type == (gpt.GUID{}) {
				continue
			}
			line := fmt.Sprintf("    partition %d: PARTUUID=%s", i+1, e.ID)
			if e.ID.String() == partUUID {
				if device := s.partition(disk, i+1); device != "" {
					return device, ""
				}
				line += " (the kernel has made no device for it)"
			}
			lines = append(lines, line)
		}
	}
	if len(lines) == 0 {
		return "", "  no disks"
	}
	return "", strings.Join(lines, "\n")
}

// readTable reads the disk itself, because not every kernel shows PARTUUIDs in sysfs.
func (s *search) readTable(disk string) ([]gpt.Entry, error) {
	f, err := os.Open(s.node(disk))
	if err != nil {
		return nil, err
	}
	defer f.Close()
	sectorSize := s.number(disk, "queue/logical_block_size")
	_, entries, err := gpt.Read(f, sectorSize, 1)
	if errors.Is(err, gpt.ErrNoTable) {
		if _, _, err := gpt.Read(f, 512, 1); err == nil {
			return nil, fmt.Errorf("its partition table is for sectors of 512 bytes, but the disk's have %d", sectorSize)
		}
	}
	return entries, err
}

// partition returns the node of a disk's numbered partition, or "" if there is none yet.
func (s *search) partition(disk string, number int) string {
	children, _ := os.ReadDir(filepath.Join(s.sys, "block", disk))
	for _, child := range children {
		name := child.Name()
		if !strings.HasPrefix(name, disk) || s.number(disk, name+"/partition") != int64(number) {
			continue
		}
		// The kernel lists a partition a moment before it can be opened.
		if f, err := os.Open(s.node(name)); err == nil {
			f.Close()
			return f.Name()
		}
	}
	return ""
}

// number returns an attribute of a disk, or 0 if it cannot be read.
func (s *search) number(disk, attribute string) int64 {
	text, _ := readAttribute(s.sys, "block", disk, attribute)
	n, _ := strconv.ParseInt(text, 10, 64)
	return n
}

// node maps a name in sysfs, where "!" stands for a slash, to its path in /dev.
func (s *search) node(name string) string {
	return filepath.Join(s.dev, strings.ReplaceAll(name, "!", "/"))
}
