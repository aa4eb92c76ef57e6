package uki

import (
	"bytes"
	"slices"
	"testing"

	"github.com/nodebake/nodebake/internal/spec/paths"
	"github.com/nodebake/nodebake/internal/spec/readlist"
)

func TestReadList(t *testing.T) {
	f := newFiles(t)
	f[paths.Agent] = "the agent"
	empty := build(t, f.input(t))
	image, list := slices.Clone(empty), readlist.List{Writable: 130, Boot: []readlist.Extent{{Start: 131, Length: 9}}}
	must(0, SetReadList(image, list))(t)
	if c := must(Check(image, f.origin(t)))(t); !bytes.Equal(c.ReadList, list.Encode()) {
		t.Error("the UKI does not have the list")
	}
	if !bytes.Equal(must(Bare(image))(t), must(Bare(empty))(t)) {
		t.Error("the list makes two UKIs differ")
	}

	archive, offset := listArchive(list.Encode())
	if got := run(t, archive, "sh", "-ec", "gzip -d | cpio --quiet -i --to-stdout "+readlist.Path[1:]); got != string(list.Encode()) {
		t.Errorf("gzip and cpio unpack %d other bytes", len(got))
	}
	image[bytes.Index(image, archive)+offset+100]++
	if _, err := Check(image, f.origin(t)); err == nil {
		t.Error("a changed list passes")
	}
}
