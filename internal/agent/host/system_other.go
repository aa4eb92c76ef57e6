//go:build !linux

package host

import "errors"

// Machine returns the System that this process runs on.
func Machine() (System, error) {
	return nil, errors.New("the agent provisions only Linux; use --root to work on a directory")
}
