package tree

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/nodebake/nodebake/internal/keyscan"
)

// checkNoKey searches the cached tree in dir, which a build that did not know the key may have made.
// A tree that holds the key is removed. Any other gets a mark, so that it is searched only once.
func checkNoKey(key *keyscan.Key, dir string) error {
	if key == nil {
		return nil
	}
	mark := filepath.Join(dir, "without-key-"+key.ID())
	if _, err := os.Stat(mark); err == nil {
		return nil
	}
	data, err := os.Open(filepath.Join(dir, dataFile))
	if err != nil {
		return err
	}
	defer data.Close()
	err = key.Search(data)
	if errors.Is(err, keyscan.ErrFound) {
		return errors.Join(err, os.RemoveAll(dir))
	}
	if err != nil {
		return fmt.Errorf("read the cache: %w", err)
	}
	return os.WriteFile(mark, nil, 0o600)
}
