package verity

import (
	"bytes"
	"io"
	"math/rand/v2"
	"slices"
	"testing"
)

func treeOf(t *testing.T, data []byte, memo *Memo) []byte {
	t.Helper()
	tree, _, err := Tree(t.Context(), io.NewSectionReader(bytes.NewReader(data), 0, int64(len(data))), memo)
	if err != nil {
		t.Fatal(err)
	}
	return tree
}

func TestAMemoNeverChangesATree(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	data := make([]byte, 8*stride)
	var stored []byte
	for round := range 60 {
		data[random.IntN(len(data))]++
		switch round % 6 {
		case 2:
			stored[random.IntN(len(stored))]++
		case 4:
			stored = stored[:random.IntN(len(stored))]
		}
		part, memo := data[:(1+random.IntN(8))*stride], LoadMemo(stored)
		if !bytes.Equal(treeOf(t, part, memo), treeOf(t, part, &Memo{})) {
			t.Fatalf("in round %d, the memo gave another tree", round)
		}
		stored = memo.Bytes()
	}
}

func TestOnlyChangedStridesAreHashedAgain(t *testing.T) {
	data, memo := make([]byte, 2*stride), LoadMemo(nil)
	treeOf(t, data, memo)
	// A hash that is not the data's shows where the memo was used.
	memo.records[tagSize]++
	memo.records[recordSize+tagSize]++
	data[stride]++
	got, want := treeOf(t, data, LoadMemo(memo.Bytes())), treeOf(t, data, &Memo{})
	first, second := len(got)-2*blockSize, len(got)-blockSize
	if got[first] == want[first] || !slices.Equal(got[second:], want[second:]) {
		t.Error("want the first stride's hashes from the memo, and the second's from the data")
	}
}
