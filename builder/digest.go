package builder

import (
	"context"

	export "github.com/nodebake/nodebake/builder/internal/format"
)

// Digest returns the SHA-256, in hex, of the raw disk in an image of any format.
func Digest(ctx context.Context, image string) (string, error) {
	file, err := export.Open(ctx, image)
	if err != nil {
		return "", err
	}
	defer file.Close()
	return file.SHA256(ctx, func(int64) {})
}
