package output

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

	"github.com/nodebake/nodebake/builder/internal/format"
	"github.com/nodebake/nodebake/internal/cache"
)

// stamps record in the cache what each output was made from, so that one that is up to date is not written or hashed again.
type stamps struct {
	cache *cache.Cache
	// binary identifies the code that writes the outputs. If it is empty, no output is up to date.
	binary string
}

// stamp describes an output as it was written. The zero stamp matches no file.
type stamp struct {
	File fileState
	// Inputs covers the binary and what it made the file from.
	Inputs string
	// Checksum is from contentChecksum. It detects corruption that no write caused, which leaves File unchanged.
	Checksum string
	// SHA256 is empty unless a build has needed it.
	SHA256 string
}

// fileState changes whenever a process changes a file, because no process can set the change time.
type fileState struct {
	Device, Inode     uint64
	Size              int64
	Modified, Changed int64
}

func stateOf(st *unix.Stat_t) fileState {
	device := uint64(st.Dev) //nolint:unconvert // Dev has another type on macOS
	return fileState{device, st.Ino, st.Size, st.Mtim.Nano(), st.Ctim.Nano()}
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
	// If nodebake is upgraded during a build, its path leads to the new binary, but this link does not.
	state, ok := statFile("/proc/self/exe")
	if !ok {
		self, _ := os.Executable()
		state, ok = statFile(self)
	}
	if !ok {
		return stamps{cache: c}
	}
	return stamps{c, cache.Key(state)}
}

func stampName(path string) string {
	abs, _ := filepath.Abs(path) // Without a working directory, nothing can be written to a relative path either.
	return cache.Key("stamp 2", abs)
}

func (s stamps) read(path string) stamp {
	var st stamp
	if json.Unmarshal(s.cache.ReadNote(cache.Stamps, stampName(path)), &st) != nil {
		return stamp{}
	}
	return st
}

// save stamps an entry. It ignores errors: without a stamp, the output is only written again.
// It describes the open file, because a parallel build may have put its own at the path by now.
func (s stamps) save(e *entry, written *os.File) {
	var st unix.Stat_t
	if unix.Fstat(int(written.Fd()), &st) != nil {
		return
	}
	data, err := json.Marshal(stamp{stateOf(&st), cache.Key(s.binary, e.inputs), e.checksum, e.sha256})
	if err != nil {
		return
	}
	_ = s.cache.WriteNote(cache.Stamps, stampName(e.Path), data)
}

func (s stamps) forget(path string) { _ = os.Remove(s.cache.Path(cache.Stamps, stampName(path))) }

// current returns a file's stamp, and reports whether this binary made it from these inputs and nothing has changed it since.
func (s stamps) current(path, inputs string) (stamp, bool) {
	st := s.read(path)
	state, exists := statFile(path)
	return st, exists && s.binary != "" && st.File == state && st.Inputs == cache.Key(s.binary, inputs)
}

// wrote reports whether a file still holds what a build with this cache wrote there.
func (s stamps) wrote(ctx context.Context, path string) bool {
	st := s.read(path)
	state, exists := statFile(path)
	return exists && st != stamp{} && (state == st.File || hasChecksum(ctx, path, st.Checksum))
}

// isForeign reports whether a file exists and was last written by something other than a build with this cache.
func (s stamps) isForeign(path string) bool {
	stamped := s.read(path).File
	state, exists := statFile(path)
	return exists && (state.Inode != stamped.Inode || state.Modified != stamped.Modified)
}

// contentChecksum is a digest of the xxHash of each 64 MiB of a file. It reads no holes, and does not depend on where they are.
// A CRC would miss changes: ext4's structures end in their own CRC-32C, so every version of one contributes the same value.
func contentChecksum(ctx context.Context, f *os.File) (string, error) {
	const section, window, grain = 64 << 20, 256 << 10, 4 << 10
	content, err := format.FromFile(f)
	if err != nil {
		return "", err
	}
	sums := make([]uint64, (content.Size+section-1)/section)
	g, ctx := errgroup.WithContext(ctx)
	g.SetLimit(runtime.GOMAXPROCS(0))
	for i := range sums {
		g.Go(func() error {
			start := int64(i) * section
			part := content.Section(start, min(section, content.Size-start))
			hash := xxhash.New()
			err := part.Runs(ctx, grain, window, func(offset int64, data []byte) error {
				_, _ = hash.Write(binary.LittleEndian.AppendUint64(nil, uint64(offset)))
				_, err := hash.Write(data)
				return err
			})
			sums[i] = hash.Sum64()
			return err
		})
	}
	if err := g.Wait(); err != nil {
		return "", err
	}
	return cache.Key(content.Size, sums), nil
}

// hasChecksum reports whether the file at path can be read and has the given contentChecksum.
func hasChecksum(ctx context.Context, path, sum string) bool {
	f, err := os.Open(path)
	if err != nil {
		return false
	}
	defer f.Close()
	got, err := contentChecksum(ctx, f)
	return err == nil && got == sum
}
