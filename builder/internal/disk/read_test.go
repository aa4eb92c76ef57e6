package disk

import (
	"bytes"
	"math/rand/v2"
	"testing"
)

func TestReadNamesWhatIsCorrupt(t *testing.T) {
	const (
		size                     = 70 * mib
		rootCluster, fileCluster = 2, 5
	)
	fat := newImage(t, size, "amd64", "a", noise(5000)).volume(t).fatOffset(0)
	for text, p := range map[string]Piece{
		"no protective MBR":                              {510, []byte{0}},
		"primary partition table: no GUID":               {512, []byte{0}},
		"primary partition table: the header has a":      {512 + 60, []byte("xx")},
		"primary partition table: the partition entries": {1024 + 5000, []byte{1}},
		"backup partition table: the header has a":       {size - 512 + 60, []byte("xx")},
		"backup partition table: the partition entries":  {size - 1024, []byte{1}},
		"no FAT32 file system":                           {margin + 13, []byte{0}},
		"do not add up":                                  {margin + 32, []byte{0, 0, 0, 1}},
		"chain of clusters from 2 is corrupt":            {fat + rootCluster*4, encode(uint32(rootCluster))},
		"chain of clusters from 5 is corrupt":            {fat + fileCluster*4, encode(uint32(1 << 20))},
		"only 512 of its 5000 bytes":                     {fat + fileCluster*4, encode(uint32(endOfChain))},
	} {
		img := newImage(t, size, "amd64", "a", noise(5000))
		must(img.WriteAt(p.Data, p.Offset))(t)
		_, err := img.readUKI()
		wantError(t, err, text)
	}
}

func TestReadRefusesAResizedDisk(t *testing.T) {
	img := newImage(t, 70*mib, "amd64", "a", noise(1))
	for _, size := range []int64{71 * mib, 69 * mib, 69*mib - 1, 0} {
		if err := img.Truncate(size); err != nil {
			t.Fatal(err)
		}
		_, err := Read(img, size)
		wantError(t, err, "truncated")
	}
}

func TestReadValidatesTablesWithRightChecksums(t *testing.T) {
	const size = 70 * mib
	for text, c := range map[string]struct {
		keepBackup bool
		edit       func([]Partition)
	}{
		"differs from the primary":   {true, func(p []Partition) { p[1].Attributes = 0 }},
		"partition 2 lies outside":   {false, func(p []Partition) { p[1].Size = 1 << 62 }},
		"partitions 1 and 2 overlap": {false, func(p []Partition) { p[1].Offset -= sectorSize }},
		"no EFI system partition":    {false, func(p []Partition) { p[0].Type = stateType }},
		"no root partition":          {false, func(p []Partition) { p[1].Type = stateType }},
	} {
		img := newImage(t, size, "amd64", "a", noise(1))
		table := must(Read(img, size))(t)
		c.edit(table.Partitions)
		primary, backup, err := encodeGPT(size, table.UUID, table.Partitions)
		if err != nil {
			t.Fatal(err)
		}
		must(img.WriteAt(primary.Data, primary.Offset))(t)
		if !c.keepBackup {
			must(img.WriteAt(backup.Data, backup.Offset))(t)
		}
		_, err = Read(img, size)
		wantError(t, err, text)
	}
}

func (img image) volume(t *testing.T) *volume {
	t.Helper()
	return must(openVolume(img, Partition{Offset: img.layout.ESPOffset, Size: img.layout.ESPSize}))(t)
}

// FAT has no checksums, so any value can reach the reader.
func TestReadUKISurvivesRandomCorruption(t *testing.T) {
	img := newImage(t, 70*mib, "amd64", "a", noise(5000))
	table := must(Read(img, img.layout.Size))(t)
	disk := make([]byte, img.layout.Size)
	must(img.ReadAt(disk, 0))(t)
	v, rng := img.volume(t), rand.New(rand.NewPCG(1, 2))
	sectors := []int64{v.sectorOffset(0), v.fatOffset(0), v.clusterOffset(2), v.clusterOffset(3), v.clusterOffset(4)}
	refused := 0
	for range 1000 {
		at := sectors[rng.IntN(len(sectors))] + rng.Int64N(96)
		old := disk[at]
		disk[at] = []byte{0, 0xff, byte(rng.Uint32())}[rng.IntN(3)]
		if _, err := table.ReadUKI(bytes.NewReader(disk)); err != nil {
			refused++
		}
		disk[at] = old
	}
	if refused == 0 {
		t.Error("no corruption was noticed")
	}
}
