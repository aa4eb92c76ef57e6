//go:build !linux

package atomicfile

import "os"

func readXattrs(string) map[string][]byte { return nil }

func readOpenXattrs(*os.File) map[string][]byte { return nil }

func setXattrs(*os.File, map[string][]byte) error { return nil }
