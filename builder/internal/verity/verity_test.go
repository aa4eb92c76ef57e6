package verity_test

import (
	"bytes"
	"crypto/sha256"
	"io"
	"math/rand/v2"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/nodebake/nodebake/builder/internal/verity"
)

func section(data []byte) *io.SectionReader {
	return io.NewSectionReader(bytes.NewReader(data), 0, int64(len(data)))
}

// sample has noise at both ends and zeros between.
func sample(size int) []byte {
	data := make([]byte, size)
	noise := rand.NewChaCha8([32]byte{1})
	_, _ = noise.Read(data[:20000])
	_, _ = noise.Read(data[size-5000:])
	return data
}

func TestVeritysetupAgrees(t *testing.T) {
	// Trees of one, two and three levels.
	for _, size := range []int{512 << 10, 3 << 20, 65 << 20} {
		data, dir := sample(size), t.TempDir()
		tree, root, err := verity.Tree(t.Context(), section(data), verity.LoadMemo(nil))
		if err != nil || int64(len(tree)) != verity.Size(int64(size)) {
			t.Fatalf("%d bytes of tree, %v", len(tree), err)
		}
		for name, content := range map[string][]byte{"/data": data, "/tree": tree} {
			if err := os.WriteFile(dir+name, content, 0o600); err != nil {
				t.Fatal(err)
			}
		}
		cmd := exec.CommandContext(t.Context(), "veritysetup", "verify", dir+"/data", dir+"/tree", root.String())
		if out, err := cmd.CombinedOutput(); err != nil {
			t.Errorf("with %d bytes: %v\n%s", size, err, out)
		}
	}
}

func TestCheckNamesWhatIsCorrupt(t *testing.T) {
	data := sample(1 << 20)
	tree, root, err := verity.Tree(t.Context(), section(data), verity.LoadMemo(nil))
	if err != nil {
		t.Fatal(err)
	}
	tree = append(tree, make([]byte, 4096)...)
	if err := verity.Check(t.Context(), section(data), section(tree), root); err != nil {
		t.Fatal(err)
	}
	flip := func(b []byte, at int) []byte {
		b = slices.Clone(b)
		b[at] ^= 1
		return b
	}
	for _, c := range []struct {
		data, tree []byte
		root       verity.Hash
		want       string
	}{
		{flip(data, 200*4096+7), tree, root, "block 200 of the root"},
		{data, flip(tree, 9), root, "corrupt at byte 9"},
		{data, flip(tree, 9000), root, "corrupt at byte 9000"},
		{data, flip(tree, 17000), root, "corrupt at byte 17000"},
		{data, tree[:8192], root, "has 8192 bytes"},
		{data, tree, verity.Hash{}, "names 00"},
		{data[:4096], tree, root, "want a multiple"},
	} {
		err := verity.Check(t.Context(), section(c.data), section(c.tree), c.root)
		if err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("got %v, want %q", err, c.want)
		}
	}
}

func TestLocateFindsABlocksHash(t *testing.T) {
	const blockSize, stride = 4096, 512 << 10
	data := make([]byte, 130*stride)
	const at = 129*stride + 5*blockSize
	data[at] = 1
	tree, _, err := verity.Tree(t.Context(), section(data), &verity.Memo{})
	if err != nil {
		t.Fatal(err)
	}
	var located []byte
	verity.Locate(int64(len(data)), at, 1, func(offset, length int64) { located = append(located, tree[offset:][:length]...) })
	// The superblock, the top, both blocks of the level below that, and one of the lowest.
	if sum := sha256.Sum256(data[at:][:blockSize]); !bytes.Contains(located, sum[:]) || len(located) != 5*blockSize {
		t.Errorf("the %d bytes do not lead to the block's hash", len(located))
	}
}
