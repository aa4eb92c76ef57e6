// Package bake holds what passes between the builder and the layers. Keeping
// these types internal keeps them out of the API that programs may rely on.
package bake

import (
	"cmp"
	"context"
	"io"
	"time"

	"github.com/nodebake/nodebake/internal/build/hostfiles"
	"github.com/nodebake/nodebake/internal/build/sandbox"
	"github.com/nodebake/nodebake/internal/build/tree"
	"github.com/nodebake/nodebake/internal/fetch"
	"github.com/nodebake/nodebake/manifests"
)

// Input is what locking and building start from.
type Input struct {
	Recipe *manifests.Recipe
	// Lock is nil for a recipe that was never locked.
	Lock *manifests.Lock
	// Agent is the boot agent's program. Locking does not need it.
	Agent []byte
	// Output is the directory that the build writes to. Locking has none.
	Output string
	// FirstOutput is set for the second of two builds that are compared, and is the first one's Output.
	FirstOutput string
	Fetch       fetch.Options
	Shared      Shared
	// Provision may be nil.
	Provision Provision
}

// Host says where the build reads and writes on its host.
func (in Input) Host() hostfiles.Build {
	return hostfiles.Build{Name: in.Recipe.Name, RecipeDir: cmp.Or(in.Recipe.Dir, "."), Output: cmp.Or(in.FirstOutput, in.Output), Log: in.Fetch.Log}
}

// Provision changes an image after its run scripts, by running programs in it.
type Provision func(context.Context, Exec) error

// Exec runs a program in the image, and returns its exit status.
type Exec func(ctx context.Context, args []string, std sandbox.Streams) (int, error)

// Shared is builder.SharedCache, checked and with its defaults.
type Shared struct {
	From   []string
	To     string
	Layers []string
}

// The kinds of layer that can be shared.
const (
	SharedBase    = "base"
	SharedMounter = "mounter"
	SharedDebs    = "debs"
	SharedRun     = "run"
)

// Refresh says what locking may change.
type Refresh struct {
	// Frozen makes a missing or stale pin an error.
	Frozen bool
	// All pins everything anew. Names does so for some parts of the lock, images or packages.
	All   bool
	Names []string
}

// Root is an image's finished root file system.
type Root struct {
	View *tree.View
	// Groups are in the order for the disk: the least changeable first.
	Groups   []tree.Group
	Manifest *manifests.Manifest
	Contents Contents
	Layers   []Layer
}

// Layer tells how one layer was made.
type Layer struct {
	Name   string
	Size   int64
	Took   time.Duration
	Cached bool
}

// Bundle is a bundle with everything gathered and nothing written yet.
type Bundle struct {
	Manifest *manifests.Manifest
	Contents Contents
	Layers   []Layer
	// Inputs covers all that decides the bundle's bytes, but for nodebake's code.
	Inputs string
	// Size is the sum of what Write passes to advance.
	Size  int64
	Write func(ctx context.Context, to io.Writer, advance func(int64)) error
}
