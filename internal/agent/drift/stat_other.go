//go:build !linux

package drift

import (
	"errors"
	"os"
)

var errNotLinux = errors.New("a node's files can be checked only on Linux")

func stat(string, string) (file, error) { return file{}, errNotLinux }

func openNoAtime(string) (*os.File, error) { return nil, errNotLinux }
