package tree

import (
	"os"
	"path/filepath"

	"github.com/nodebake/nodebake/internal/build/keyscan"
)

// checkNoKey searches the cached tree in dir, which a build that did not know the key may have made.
// A tree without the key gets a mark, so that it is searched only once.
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
	if err := key.Search(data); err != nil {
		return err
	}
	_ = os.WriteFile(mark, nil, 0o600) // without it, the tree is only searched again
	return nil
}
