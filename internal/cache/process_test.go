package cache_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"golang.org/x/sync/errgroup"

	"github.com/nodebake/nodebake/internal/build/tree"
	"github.com/nodebake/nodebake/internal/cache"
)

const buildEnv = "NODEBAKE_TEST_CACHE"

// TestMain makes the test's program a series of small builds.
func TestMain(m *testing.M) {
	dir := os.Getenv(buildEnv)
	if dir == "" {
		os.Exit(m.Run())
	}
	for round := range 9 {
		if err := build(dir, strconv.Itoa(round%3)); err != nil {
			fmt.Println(err)
			os.Exit(1)
		}
	}
}

// build gets a blob, a tree and a temporary file, and then reads them again and again.
func build(dir, content string) error {
	c, err := cache.Open(dir)
	if err != nil {
		return err
	}
	defer c.Close()
	blob, err := c.Put(strings.NewReader(content))
	if err != nil {
		return err
	}
	t, _, err := tree.Cached(context.Background(), c, content, func(b *tree.Builder) error {
		return b.AddFile(tree.Entry{Path: "/file"}, strings.NewReader(content))
	})
	if err != nil {
		return err
	}
	scratch, err := c.TempDir("work")
	for i := 0; i < 100 && err == nil; i++ {
		fromBlob, blobErr := os.ReadFile(blob.Path)
		fromTree, treeErr := t.Entries[len(t.Entries)-1].ReadAll()
		err = errors.Join(blobErr, treeErr, os.WriteFile(filepath.Join(scratch, "file"), nil, 0o600))
		if err == nil && (string(fromBlob) != content || string(fromTree) != content) {
			err = fmt.Errorf("read %q and %q for %q", fromBlob, fromTree, content)
		}
	}
	return err
}

func TestPruneBesideProcesses(t *testing.T) {
	dir := t.TempDir()
	if err := build(dir, "before"); err != nil {
		t.Fatal(err)
	}
	var builds, prunes errgroup.Group
	for range 3 {
		builds.Go(func() error {
			cmd := exec.CommandContext(t.Context(), os.Args[0])
			cmd.Env = append(os.Environ(), buildEnv+"="+dir)
			if out, err := cmd.CombinedOutput(); err != nil {
				return fmt.Errorf("%w: %s", err, bytes.TrimSpace(out))
			}
			return nil
		})
	}
	ctx, stop := context.WithCancel(t.Context())
	var removed, spared [2]int
	for i := range 2 {
		prunes.Go(func() error {
			for ctx.Err() == nil {
				p, err := cache.Prune(t.Context(), dir, cache.Policy{All: true})
				if err != nil {
					return err
				}
				removed[i], spared[i] = removed[i]+len(p.Removed), spared[i]+len(p.Kept)
			}
			return nil
		})
	}
	err := builds.Wait()
	stop()
	if err := errors.Join(err, prunes.Wait()); err != nil {
		t.Fatal(err)
	}
	t.Logf("removed %v, spared %v", removed, spared)
	if removed[0]+removed[1] == 0 || spared[0]+spared[1] == 0 {
		t.Error("the prunes never met a build")
	}
}
