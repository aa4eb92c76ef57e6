package layers

import (
	"bytes"
	"context"
	"debug/buildinfo"
	"debug/elf"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/nodebake/nodebake/internal/build/tree"
	"github.com/nodebake/nodebake/internal/spec/paths"
	"github.com/nodebake/nodebake/internal/version"
)

// agent is the boot agent and its units.
func (b *baker) agent(context.Context, stack) (*layer, error) {
	if err := CheckAgent(b.agentBinary, b.recipe.Base.Arch); err != nil {
		return nil, err
	}
	l := &layer{components: []component{{name: "nodebake-agent", version: version.Release(), path: paths.Agent}}}
	return l.with(append(assetFiles("agent.d"),
		tree.NewFile(paths.Agent, 0o755, b.agentBinary),
		tree.NewDir(paths.StateDir, 0o755),
		tree.NewSymlink(paths.ProvisionCompleteLink, paths.ProvisionComplete),
	)...)
}

// CheckAgent refuses a program that cannot be the agent of this release's images for arch.
func CheckAgent(program []byte, arch string) error {
	if err := checkAgent(program, arch); err != nil {
		return fmt.Errorf("cannot use this nodebake-agent: %w; install that of nodebake %s again, as in: CGO_ENABLED=0 GOOS=linux GOARCH=%s go install ./cmd/nodebake-agent",
			err, version.Release(), arch)
	}
	return nil
}

// checkAgent reads the program instead of running it, since it may be for another machine.
func checkAgent(program []byte, arch string) error {
	f, err := elf.NewFile(bytes.NewReader(program))
	if err != nil {
		return errors.New("it is not a Linux program")
	}
	// In the initramfs there is no library to load.
	if slices.ContainsFunc(f.Progs, func(p *elf.Prog) bool { return p.Type == elf.PT_INTERP }) {
		return errors.New("it is not static")
	}
	if want := map[string]elf.Machine{"amd64": elf.EM_X86_64, "arm64": elf.EM_AARCH64}[arch]; f.Machine != want {
		return fmt.Errorf("it is for %s, and the image for %s", f.Machine, arch)
	}
	if info, err := buildinfo.Read(bytes.NewReader(program)); err != nil || !strings.HasSuffix(info.Path, "/cmd/nodebake-agent") {
		return errors.New("it is another program")
	}
	if bytes.Contains(program, []byte(version.Stamp)) {
		return nil
	}
	if m := regexp.MustCompile(version.StampPrefix + `([0-9][0-9a-z.+-]*);`).FindSubmatch(program); m != nil {
		return fmt.Errorf("it is of release %s", m[1])
	}
	return errors.New("it is of another release")
}
