package builder

import (
	"context"
	"encoding/binary"
	"encoding/json"
	"os"
	"path/filepath"
	"runtime"

	"github.com/cespare/xxhash/v2"
	"golang.org/x/sync/errgroup"
	"golang.org/x/sys/unix"

	export "github.com/nodebake/nodebake/builder/internal/format"
	"github.com/nodebake/nodebake/internal/cache"
)

// stamps remember, in the cache, what each output was made from, so that one that is current is not written or hashed again.
type stamps struct {
	cache *cache.Cache
	// program stands for the code that writes the outputs.
	program string
}

// stamp describes an output as it was written. The zero stamp describes none.
type stamp struct {
	File fileState
	// Inputs covers the program and what it made the file from.
	Inputs string
	// Checksum is contentChecksum's. It catches damage that no write made, and so leaves File as it was.
	Checksum string
	// SHA256 is empty unless a build has needed it.
	SHA256 string
}

// fileState changes whenever a program changes a file, since none can set the change time.
type fileState struct {
	Device, Inode     uint64
	Size              int64
	Modified, Changed int64
}

func stateOf(st *unix.Stat_t) fileState {
	return fileState{uint64(st.Dev), st.Ino, st.Size, st.Mtim.Nano(), st.Ctim.Nano()} //nolint:unconvert // Dev has another type on macOS
}

// statFile reports false unless path leads to a regular file.
func statFile(path string) (fileState, bool) {
	var st unix.Stat_t
	if unix.Stat(path, &st) != nil || st.Mode&unix.S_IFMT != unix.S_IFREG {
		return fileState{}, false
	}
	return stateOf(&st), true
}

func newStamps(c *cache.Cache) stamps {
	// The program's path leads to other code once it is upgraded during a build. This link does not.
	program, ok := statFile("/proc/self/exe")
	if !ok {
		self, _ := os.Executable()
		program, ok = statFile(self)
	}
	if !ok {
		return stamps{cache: c}
	}
	return stamps{c, cache.Key(program)}
}

func stampName(output string) string {
	abs, _ := filepath.Abs(output) // without a working directory, nothing can be written to a relative path either
	return cache.Key("stamp 2", abs)
}

func (s stamps) read(output string) stamp {
	var st stamp
	if json.Unmarshal(s.cache.ReadNote(cache.Stamps, stampName(output)), &st) != nil {
		return stamp{}
	}
	return st
}

// untouched returns an output's stamp, and reports whether this program made it from these inputs and none has changed it since.
func (s stamps) untouched(output, inputs string) (stamp, bool) {
	st := s.read(output)
	state, exists := statFile(output)
	return st, exists && s.program != "" && st.File == state && st.Inputs == cache.Key(s.program, inputs)
}

// note cannot fail: without a stamp, the output is only written again.
// It describes the file that was written, since a parallel build may have put its own at the path by now.
func (s stamps) note(out *output, written *os.File) {
	var st unix.Stat_t
	if unix.Fstat(int(written.Fd()), &st) != nil {
		return
	}
	if data, err := json.Marshal(stamp{stateOf(&st), cache.Key(s.program, out.inputs), out.checksum, out.sha256}); err == nil {
		_ = s.cache.WriteNote(cache.Stamps, stampName(out.Path), data)
	}
}

func (s stamps) forget(output string) { _ = os.Remove(s.cache.Path(cache.Stamps, stampName(output))) }

// contentChecksum is a digest of the xxHash of each 64 MiB of a file. It reads no hole, and does not depend on where they are.
// A CRC would not do: ext4's structures end in their own CRC-32C, so all versions of one add the same to it.
func contentChecksum(ctx context.Context, f *os.File) (string, error) {
	const section, window, grain = 64 * mib, 256 << 10, 4 << 10
	content, err := export.FromFile(f)
	if err != nil {
		return "", err
	}
	sums := make([]uint64, (content.Size+section-1)/section)
	g, ctx := errgroup.WithContext(ctx)
	g.SetLimit(runtime.GOMAXPROCS(0))
	for i := range sums {
		g.Go(func() error {
			start, h := int64(i)*section, xxhash.New()
			err := content.Section(start, min(section, content.Size-start)).Runs(ctx, grain, window, func(offset int64, data []byte) error {
				_, _ = h.Write(binary.LittleEndian.AppendUint64(nil, uint64(offset)))
				_, err := h.Write(data)
				return err
			})
			sums[i] = h.Sum64()
			return err
		})
	}
	if err := g.Wait(); err != nil {
		return "", err
	}
	return cache.Key(content.Size, sums), nil
}

// hasChecksum reports whether the file at path can be read, and has the content that sum stands for.
func hasChecksum(ctx context.Context, path, sum string) bool {
	f, err := os.Open(path)
	if err != nil {
		return false
	}
	defer f.Close()
	got, err := contentChecksum(ctx, f)
	return err == nil && got == sum
}
