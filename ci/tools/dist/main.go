// Command dist makes the files of a release. Run it at the top of the checkout, as "make dist" does.
// One commit, version and Go toolchain give the same bytes.
package main

import (
	"context"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"syscall"
)

func main() {
	number := flag.String("version", "", "the release, X.Y.Z or X.Y.Z-dev (default: the commit's tag, else the number in the source)")
	platforms := flag.String("platforms", host.String(), "a `LIST` of OS/ARCH, separated by commas")
	out := flag.String("out", "out/dist", "the `DIR` to write to")
	flag.Parse()
	if err := run(*number, *platforms, *out); err != nil {
		fmt.Fprintln(os.Stderr, "dist:", err)
		os.Exit(1)
	}
}

func run(asked, platformList, dir string) error {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	platforms, err := parsePlatforms(platformList)
	if err != nil {
		return err
	}
	number, err := releaseNumber(ctx, asked)
	if err != nil {
		return err
	}
	work, err := os.MkdirTemp("", "nodebake-dist-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(work)
	r, err := newRelease(ctx, number, work)
	if err != nil {
		return err
	}
	out := newOutput(dir)
	defer out.discard()
	if err := r.write(ctx, out, platforms); err != nil {
		return err
	}
	return out.commit()
}
