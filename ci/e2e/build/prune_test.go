//go:build e2e && slow && linux

package build

import (
	"os"
	"path/filepath"
	"testing"
)

// TestPruneBesideABuild prunes once the build has found its layers, and before it has written them to the disk.
func TestPruneBesideABuild(t *testing.T) {
	p := newProject(t, stock+"mounter: true\n")
	p.sh("nodebake build -o warm")
	// A script with a network is never cached.
	p.write("nodebake.yaml", p.read("nodebake.yaml")+"run: [{script: 'sleep 2', network: true, needs: [base]}]\n")
	wantAll(t, p.sh(`mkdir -p cache/v1/{locks,partial,tmp}; copy=("$NODEBAKE_CACHE"/v1/{blobs,trees} cache/v1); cp -alf "${copy[@]}" 2>/dev/null || cp -a "${copy[@]}"
		export NODEBAKE_CACHE=cache
		nodebake build >log 2>&1 & build=$!
		until grep -q 'run.0.: started' log; do kill -0 $build; sleep 0.1; done
		while kill -0 $build 2>/dev/null; do nodebake cache prune --all; sleep 0.5; done
		wait $build || { cat log >&2; exit 1; }
		nodebake verify out/node.raw; nodebake cache prune --all`), "\ndownloads ", "running builds use it", "leaving 0 B")
	if left := p.sh("find cache -type f"); left != "" {
		t.Errorf("left in the cache: %s", left)
	}
}

// TestPruneAsAnOrdinaryUser has what a killed sandbox leaves: files of subordinate ids.
func TestPruneAsAnOrdinaryUser(t *testing.T) {
	p := newProject(t, "")
	const left = "mkdir -p cache/v1/{locks,partial,tmp/build-1/root/private}; touch cache/v1/tmp/build-1/root/private/file; "
	const prune = "nodebake cache prune --cache cache"
	if os.Geteuid() != 0 {
		p.sh(left+"chown -R 5:5 cache/v1/tmp/build-1/root", unshare()...)
		p.sh(prune)
	} else {
		must(t, os.Chmod(filepath.Dir(filepath.Dir(p.dir)), 0o755))
		p.sh(left+`cp "$(command -v nodebake)" .; chown -R nobody:nogroup .; chown -R 300005:300005 cache/v1/tmp/build-1/root
			echo nobody:300000:65536 >subids; mount --bind subids /etc/subuid; mount --bind subids /etc/subgid
			setpriv --reuid nobody --regid nogroup --clear-groups ./`+prune, unshare("--mount")...)
	}
	if left := p.sh("ls -A cache/v1/tmp"); left != "" {
		t.Errorf("left: %s", left)
	}
}

func TestPruneOnAFullDisk(t *testing.T) {
	p := newProject(t, "")
	p.sh(`mkdir cache; mount -t tmpfs -o size=1M,nr_inodes=8 tmpfs cache; mkdir -p cache/v1/{blobs,trees,locks,partial,tmp}
		blob=cache/v1/blobs/$(printf %064d 0); head -c 1M /dev/zero >$blob; if mkdir cache/more; then exit 9; fi
		nodebake cache prune --all --cache cache; [ ! -e $blob ]`, unshare("--mount")...)
}
