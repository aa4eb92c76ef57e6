package builder

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/nodebake/nodebake/manifests"
)

func TestReplacedLockKeepsItsSymlinkGroupAndMode(t *testing.T) {
	f, group := newOutputFolder(t), anotherGroup(t)
	noFault(t, os.CopyFS(f.dir, os.DirFS("../manifests/testdata/v1")))
	f.want(fmt.Sprintf("chgrp %d recipe.lock; chmod 660 recipe.lock; ln -s recipe.lock link; grep -c -m1 busybox:1 link", group), "1")
	recipe, err := manifests.LoadRecipe(filepath.Join(f.dir, "recipe.yaml"), "images=null")
	noFault(t, err)
	_, _, err = Lock(t.Context(), recipe, LockOptions{Options: Options{LockFile: filepath.Join(f.dir, "link"), Cache: t.TempDir(), Offline: true}})
	noFault(t, err)
	f.want("readlink link; stat -c %g:%a recipe.lock; ! grep busybox:1 recipe.lock", fmt.Sprintf("recipe.lock %d:660", group))
}
