package bake

import "github.com/nodebake/nodebake/internal/build/inventory"

type (
	Contents = inventory.Contents
	Artifact = inventory.Artifact
)
