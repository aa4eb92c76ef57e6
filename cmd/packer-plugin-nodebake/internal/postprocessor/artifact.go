package postprocessor

import (
	"fmt"

	"github.com/nodebake/nodebake/builder/publish"
	"github.com/nodebake/nodebake/cmd/packer-plugin-nodebake/internal/artifacts"
)

// artifact is a published image.
type artifact struct {
	result        *publish.Result
	builderID, id string
	// state has the keys of Packer's own builder for the cloud, and variables the build variables.
	state, variables map[string]any
}

func (a *artifact) BuilderId() string { return a.builderID }
func (a *artifact) Id() string        { return a.id }
func (a *artifact) Files() []string   { return nil }

func (a *artifact) String() string {
	if a.result.Existed {
		return fmt.Sprintf("%s was published already, as %s", a.result.Name, a.id)
	}
	return fmt.Sprintf("Published %s as %s", a.result.Name, a.id)
}

func (a *artifact) State(name string) any {
	if name == artifacts.GeneratedData {
		return a.variables
	}
	return a.state[name]
}

// Destroy leaves the image alone: it may be an earlier run's, with machines that depend on it.
func (a *artifact) Destroy() error { return nil }
