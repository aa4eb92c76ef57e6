package main

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"path"
	"path/filepath"
	"runtime"
	"strings"
)

// addContainerd packs containerd's programs as its upstream releases are packed.
func addContainerd(ctx context.Context, m mirror, bin string) error {
	words, err := output(ctx, filepath.Join(bin, "ctr"), "--version")
	if err != nil {
		return err
	}
	version := strings.TrimPrefix(words[len(words)-1], "v")
	var files []file
	for _, base := range []string{"containerd", "containerd-shim-runc-v2", "ctr"} {
		f, err := program(filepath.Join(bin, base), "bin/"+base)
		if err != nil {
			return err
		}
		files = append(files, f)
	}
	data, err := archive(files)
	if err != nil {
		return err
	}
	base := fmt.Sprintf("containerd-%s-linux-%s.tar.gz", version, runtime.GOARCH)
	at := path.Join("files/github.com/containerd/containerd/releases/download", "v"+version, base)
	return errors.Join(m.write(at, data), m.write(at+".sha256sum", fmt.Appendf(nil, "%x  %s\n", sha256.Sum256(data), base)))
}
