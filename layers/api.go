package layers

import "github.com/nodebake/nodebake/internal/build/bake"

// The types that pass between the builder and the layers.
type (
	Input      = bake.Input
	Provision  = bake.Provision
	Exec       = bake.Exec
	Shared     = bake.Shared
	Refresh    = bake.Refresh
	Root       = bake.Root
	Stats      = bake.Layer
	BundlePlan = bake.Bundle
)

// The kinds of layer that can be shared.
const (
	SharedBase    = bake.SharedBase
	SharedMounter = bake.SharedMounter
	SharedDebs    = bake.SharedDebs
	SharedRun     = bake.SharedRun
)
