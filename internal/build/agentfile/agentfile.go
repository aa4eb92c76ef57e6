// Package agentfile finds the nodebake-agent that belongs to the running program.
package agentfile

import (
	_ "embed"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
)

const name = "nodebake-agent"

// The file is empty in the repository. For a release, ci/tools/dist has the compiler read the agent in its place.
//
//go:embed carried
var carried string

// ErrNotFound says that no agent was named and none was found.
var ErrNotFound = errors.New(name + " is neither beside this program nor on PATH")

// Read returns the agent at path. With no path it is the one that a release carries,
// else the one beside the running program, else the one on PATH.
func Read(path string) ([]byte, error) {
	self, _ := os.Executable()
	return read(path, carried, self)
}

func read(path, carried, self string) ([]byte, error) {
	if path == "" && carried != "" {
		return []byte(carried), nil
	}
	if path == "" && self != "" {
		path = program(filepath.Join(filepath.Dir(self), name))
	}
	if path == "" {
		path = program(name)
	}
	if path == "" {
		return nil, ErrNotFound
	}
	return os.ReadFile(path)
}

// program ignores what only a relative folder of PATH has.
func program(name string) string {
	path, err := exec.LookPath(name)
	if err != nil {
		return ""
	}
	return path
}
