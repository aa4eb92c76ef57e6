package builder

import (
	"context"

	"github.com/nodebake/nodebake/builder/internal/format"
)

// DiskSuffixes returns the file name suffix of each disk format, such as ".qcow2", from the quickest to read to the slowest.
func DiskSuffixes() []string {
	var suffixes []string
	for _, f := range format.All {
		suffixes = append(suffixes, f.Suffix)
	}
	return suffixes
}

// Digest returns the SHA-256, in hex, of the raw disk in an image of any format.
func Digest(ctx context.Context, image string) (string, error) {
	file, err := format.Open(ctx, image)
	if err != nil {
		return "", err
	}
	defer file.Close()
	return file.SHA256(ctx, func(int64) {})
}
