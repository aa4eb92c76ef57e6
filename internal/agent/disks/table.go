package disks

import (
	"crypto/rand"
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/nodebake/nodebake/internal/lazyregexp"
)

const (
	mib = 1 << 20
	// The most partitions that each kind of table holds.
	maxMBR, maxGPT = 4, 128
)

// Partitioning is a disk's partition table.
type Partitioning struct {
	Device string
	// TableType is "mbr", "gpt", or "" for an MBR if one can hold the layout.
	TableType string
	// Layout is empty for a disk that is not to be partitioned.
	Layout []Partition
	// Remove asks for a disk without a table.
	Remove bool
}

// Partition is an entry of a layout. The last takes all the space that is left.
type Partition struct {
	Percent float64
	// Type is an MBR's type in hexadecimal, a code of sgdisk's or a GUID. "" is a Linux file system.
	Type string
}

const (
	linuxData = "0fc63daf-8483-4772-8e79-3d69d8477de4"
	linuxSwap = "0657fd6d-a4ab-43c4-84e5-0933c84b4f4f"
	basicData = "ebd0a0a2-b9e5-4433-87c0-68b6b72699c7"
)

// gptTypes has sgdisk's codes. cloud-init makes one of an MBR's type by adding two zeros.
var gptTypes = map[string]string{
	"0100": basicData, "0400": basicData, "0600": basicData, "0700": basicData, "0b00": basicData, "0c00": basicData, "0e00": basicData,
	"8200": linuxSwap,
	"8300": linuxData,
	"8301": "8da63339-0007-60c0-c436-083ac8230908",
	"8302": "933ac7e1-2eb4-4f13-b844-0e14e2aef915",
	"8309": "ca7d7ccb-63ed-4c53-861c-1742536059cc",
	"8500": "5dfbf5f4-2848-4bac-aa5e-0d9a20b745a6",
	"8e00": "e6d6d379-f507-44c2-a23c-238f2a3df928",
	"ef00": "c12a7328-f81f-11d2-ba4b-00a0c93ec93b",
	"ef02": "21686148-6449-6e6f-744e-656564454649",
	"fd00": "a19d880f-05fc-4d3b-a006-743f0f84911e",
}

var guid = lazyregexp.New(`^[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}$`)

// mbrType returns 0, the type of an unused entry, if an MBR has no such type.
func (p Partition) mbrType() byte {
	if p.Type == "" {
		return 0x83
	}
	n, err := strconv.ParseUint(p.Type, 16, 8)
	if err != nil || len(p.Type) > 2 {
		return 0
	}
	return byte(n)
}

func (p Partition) isExtended() bool { return slices.Contains([]byte{0x05, 0x0f, 0x85}, p.mbrType()) }

// gptType returns "" for a code that it does not know.
func (p Partition) gptType() string {
	code := strings.ToLower(p.Type)
	if n := p.mbrType(); n != 0 {
		code = fmt.Sprintf("%02x00", n)
	}
	if guid.MatchString(code) && strings.Trim(code, "0-") != "" {
		return code
	}
	return gptTypes[code]
}

func (p Partitioning) fitsMBR() bool {
	return len(p.Layout) <= maxMBR && !slices.ContainsFunc(p.Layout, func(p Partition) bool { return p.mbrType() == 0 })
}

func (p Partitioning) wantsMBR() bool {
	return p.TableType == "mbr" || p.TableType == "" && p.fitsMBR()
}

// Check returns an error if no disk could get the layout.
func (p Partitioning) Check() error {
	var before float64
	for _, part := range p.Layout {
		if !(part.Percent > 0 && part.Percent <= 100) { // also if it is not a number
			return errors.New("want each size to be a percentage, above 0 and up to 100")
		}
		if before >= 100 {
			return errors.New("the partitions before the last take the whole disk")
		}
		before += part.Percent
	}
	switch {
	case p.wantsMBR() && !p.fitsMBR():
		return errors.New("an MBR holds four partitions, with types of two hexadecimal digits; set table_type to gpt")
	case p.wantsMBR():
		return nil
	case len(p.Layout) > maxGPT:
		return fmt.Errorf("a GPT holds %d partitions", maxGPT)
	}
	return p.checkGPTTypes()
}

func (p Partitioning) checkGPTTypes() error {
	if i := slices.IndexFunc(p.Layout, func(p Partition) bool { return p.gptType() == "" }); i >= 0 {
		return fmt.Errorf("the type of partition %d is not known on a GPT; give its GUID", i+1)
	}
	return nil
}

// extent is a partition's place, in bytes.
type extent struct{ start, size int64 }

// extents starts each partition at the MiB at which sfdisk and sgdisk do. It leaves no gap before it.
func (p Partitioning) extents(diskSize int64) ([]extent, error) {
	var all []extent
	start := int64(mib)
	for i, part := range p.Layout {
		size := int64(math.Ceil(float64(diskSize)*part.Percent/100/mib)) * mib
		if i == len(p.Layout)-1 {
			size = diskSize - start
		}
		if size < mib {
			return nil, fmt.Errorf("it has %d MiB, which is too small for the layout", diskSize/mib)
		}
		all = append(all, extent{start, size})
		start += size
	}
	return all, nil
}

// unaskedSwap is what systemd-repart puts on a partition of swap's type, without being asked to. It counts as blank.
var unaskedSwap = signature{Type: "swap", Label: "nodebake-swap"}

// repartDefinition returns a file of repart.d(5). The last partition has no size, so that it fills the disk.
func (p Partitioning) repartDefinition(i int, at extent) string {
	text := "[Partition]\nType=" + p.Layout[i].gptType() + "\n"
	if p.Layout[i].gptType() == linuxSwap {
		text += "Label=" + unaskedSwap.Label + "\n"
	}
	if i == len(p.Layout)-1 {
		return text + "SizeMinBytes=4096\n"
	}
	return text + fmt.Sprintf("SizeMinBytes=%d\nSizeMaxBytes=%[1]d\n", at.size)
}

// emptyBootRecord is an MBR, or the start of an extended partition, without entries.
func emptyBootRecord() []byte { return append(make([]byte, 510), 0x55, 0xaa) }

// bootRecord returns the MBR. The image has no tool that writes one.
func (p Partitioning) bootRecord(extents []extent, sectorSize int64) []byte {
	const diskID, entries, entrySize = 440, 446, 16
	record := emptyBootRecord()
	_, _ = rand.Read(record[diskID : diskID+4]) // it never fails
	for i, at := range extents {
		entry := record[entries+i*entrySize:]
		// The highest cylinder, head and sector say that only the sector numbers after them count.
		copy(entry, []byte{0, 0xfe, 0xff, 0xff, p.Layout[i].mbrType(), 0xfe, 0xff, 0xff})
		binary.LittleEndian.PutUint32(entry[8:], uint32(at.start/sectorSize))
		binary.LittleEndian.PutUint32(entry[12:], uint32(at.size/sectorSize))
	}
	return record
}
