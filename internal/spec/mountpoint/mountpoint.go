// Package mountpoint forwards to package paths.
package mountpoint

import "github.com/nodebake/nodebake/internal/spec/paths"

// Above is paths.MountPoint.
func Above(p string) string { return paths.MountPoint(p) }

// Error is paths.MountPointError.
func Error(dir string) error { return paths.MountPointError(dir) }
