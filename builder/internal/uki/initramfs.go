package uki

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"path"
	"runtime"
	"slices"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zstd"
	"golang.org/x/sync/errgroup"

	"github.com/nodebake/nodebake/internal/build/decompress"
	"github.com/nodebake/nodebake/internal/build/tree"
	"github.com/nodebake/nodebake/internal/cache"
	"github.com/nodebake/nodebake/internal/initrd"
)

const (
	// initramfsFormat changes whenever the same inputs would give another archive.
	initramfsFormat = 2
	// maxModule bounds the size of a decompressed module.
	maxModule = 256 << 20
)

// initramfs returns the archive, from the cache if the agent and the modules are unchanged.
func initramfs(ctx context.Context, c *cache.Cache, in Input) ([]byte, error) {
	set, err := readModules(in.Root, in.KernelVersion)
	if err != nil {
		return nil, err
	}
	drivers, err := storageDrivers(set, in.KernelVersion, modulesFor(set, in.Sealed))
	if err != nil {
		return nil, err
	}
	index, err := json.Marshal(drivers)
	if err != nil {
		return nil, err
	}
	files, digests := map[string]*tree.Entry{}, map[string][sha256.Size]byte{}
	for _, d := range drivers {
		for _, name := range d.Modules {
			e := in.Root.Stat(set.modules[name].path)
			if e == nil {
				return nil, fmt.Errorf("the module %s is in modules.dep, but the image has no %s", name, set.modules[name].path)
			}
			files[name], digests[name] = e, e.SHA256
		}
	}
	useZstd := readsZstd(in.Root, in.KernelVersion)
	key := cache.Key("initramfs", initramfsFormat, sha256.Sum256(in.Agent), index, digests, useZstd)
	t, _, err := tree.Cached(ctx, c, key, func(b *tree.Builder) error {
		archive, err := archiveInitramfs(ctx, in.Agent, index, files)
		if err != nil {
			return err
		}
		packed, err := compress(archive, useZstd)
		if err != nil {
			return err
		}
		return b.AddFile(tree.Entry{Path: "/initramfs", Mode: 0o644}, packed)
	})
	if err != nil {
		return nil, err
	}
	return t.Entries[len(t.Entries)-1].ReadAll()
}

func archiveInitramfs(ctx context.Context, agent, index []byte, moduleFiles map[string]*tree.Entry) ([]byte, error) {
	modules, err := decompressModules(ctx, moduleFiles)
	if err != nil {
		return nil, err
	}
	return writeCPIO(append([]member{
		// The kernel opens this for /init before anything is mounted.
		{path: "/dev", mode: modeDir | 0o755},
		{path: "/dev/console", mode: modeCharDevice | 0o600, major: 5, minor: 1},
		{path: initrd.InitPath, mode: modeFile | 0o755, data: agent},
		{path: initrd.ModuleDir, mode: modeDir | 0o755},
		{path: initrd.IndexPath, mode: modeFile | 0o644, data: index},
	}, modules...))
}

// readsZstd reports whether a kernel's configuration says that it can unpack such an initramfs. Every kernel can read gzip.
func readsZstd(root *tree.View, version string) bool {
	config, _ := root.ReadFile("/boot/config-" + version)
	return bytes.Contains(config, []byte("\nCONFIG_RD_ZSTD=y\n"))
}

// compress is worth the kernel's time, because firmware must read and measure every byte before anything else happens.
// zstd gives the size that gzip does, and unpacks faster.
func compress(archive []byte, useZstd bool) (*bytes.Buffer, error) {
	if useZstd {
		z, err := zstd.NewWriter(nil, zstd.WithEncoderConcurrency(1))
		if err != nil {
			return nil, err
		}
		return bytes.NewBuffer(z.EncodeAll(archive, nil)), z.Close()
	}
	var packed bytes.Buffer
	z := gzip.NewWriter(&packed)
	_, err := z.Write(archive)
	return &packed, errors.Join(err, z.Close())
}

// decompressModules decompresses modules once here rather than at every boot. Their
// signatures cover the uncompressed form, so they still hold.
func decompressModules(ctx context.Context, files map[string]*tree.Entry) ([]member, error) {
	members := make([]member, len(files))
	g, ctx := errgroup.WithContext(ctx)
	g.SetLimit(runtime.GOMAXPROCS(0))
	for i, name := range slices.Sorted(maps.Keys(files)) {
		g.Go(func() error {
			if err := ctx.Err(); err != nil {
				return err
			}
			packed, err := files[name].ReadAll()
			if err != nil {
				return err
			}
			data, err := decompressModule(packed)
			if err != nil {
				return fmt.Errorf("decompress the module %s: %w", files[name].Path, err)
			}
			members[i] = member{path: path.Join(initrd.ModuleDir, name+".ko"), mode: modeFile | 0o644, data: data}
			return nil
		})
	}
	return members, g.Wait()
}

func decompressModule(packed []byte) ([]byte, error) {
	r, err := decompress.NewReader(bytes.NewReader(packed))
	if err != nil {
		return nil, err
	}
	defer r.Close()
	data, err := io.ReadAll(io.LimitReader(r, maxModule+1))
	switch {
	case err != nil:
		return nil, err
	case len(data) > maxModule:
		return nil, fmt.Errorf("it is larger than %d MiB", maxModule>>20)
	case !bytes.HasPrefix(data, []byte("\x7fELF")):
		return nil, errors.New("it is not an ELF file, plain or compressed with xz, zstd or gzip")
	}
	return data, nil
}
