//go:build !linux

package sandbox

import (
	"context"
	"errors"
)

var errNotLinux = errors.New("building an image needs Linux")

func (s *Sandbox) spawn(context.Context, string) error { return errNotLinux }

// CheckIDs says where a sandbox's ids would come from.
func CheckIDs(context.Context) (string, error) { return "", errNotLinux }
