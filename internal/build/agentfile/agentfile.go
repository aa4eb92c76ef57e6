// Package agentfile finds the nodebake-agent that belongs to the running binary.
package agentfile

import (
	_ "embed"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"

	"github.com/nodebake/nodebake/internal/usage"
)

const name = "nodebake-agent"

// The file is empty in the repository. For a release, ci/tools/dist makes the compiler read the agent in its place.
//
//go:embed carried
var embedded string

// ErrNotFound means that no agent was named and none was found.
var ErrNotFound = errors.New(name + " is neither next to this binary nor on PATH")

// Read returns the agent at path. With an empty path it returns the one that is
// embedded in a release, else the one next to the running binary, else the one on PATH.
func Read(path string) ([]byte, error) {
	self, _ := os.Executable()
	return read(path, embedded, self)
}

func read(path, embedded, self string) ([]byte, error) {
	if path == "" && embedded != "" {
		return []byte(embedded), nil
	}
	if path == "" && self != "" {
		path = lookPath(filepath.Join(filepath.Dir(self), name))
	}
	if path == "" {
		path = lookPath(name)
	}
	if path == "" {
		return nil, usage.WithHint(fmt.Errorf("%w; install it there, or give its path", ErrNotFound), usage.Agent)
	}
	binary, err := os.ReadFile(path)
	if err != nil {
		return nil, fmt.Errorf("read the agent: %w", err)
	}
	return binary, nil
}

// lookPath returns "" for a binary that is missing, or only in a relative directory of PATH.
func lookPath(name string) string {
	path, err := exec.LookPath(name)
	if err != nil {
		return ""
	}
	return path
}
