package harness

import (
	"testing"

	"github.com/nodebake/nodebake/internal/testenv"
)

// newerScript takes FROM TO VERSION NEWER COMPRESSION. Zeros at the end change neither a library nor an xz stream.
const newerScript = `
root=$(mktemp -d)
trap 'rm -rf "$root"' EXIT
dpkg-deb --raw-extract "$1" "$root"
cd "$root"
control=$(<DEBIAN/control)
control=${control//"Version: $3"/"Version: $4"}
echo "${control//"(= $3)"/"(= $4)"}" >DEBIAN/control
find usr -type f \( -name '*.so' -o -name '*.so.[0-9]*' -o -name '*.ko.xz' \) ! -name '*.py' -exec truncate --size=+4 {} +
cut -c35- DEBIAN/md5sums | xargs -d '\n' md5sum >DEBIAN/new
mv DEBIAN/new DEBIAN/md5sums
dpkg-deb -Z"$5" --build . "$2"
`

// NewerVersion is the version that NewerPackage gives a package.
func NewerVersion(version string) string { return version + "+newer" }

// NewerPackage writes a stand-in for the next update of a Debian package, since an archive need not have two versions of it.
// Each of its libraries and kernel modules differs from the original's. compression is xz, gzip or none.
func NewerPackage(t testing.TB, from, to, version, compression string) {
	t.Helper()
	testenv.Output(t, "bash", "-euc", newerScript, "bash", from, to, version, NewerVersion(version), compression)
}
