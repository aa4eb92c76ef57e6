# Serves this checkout as version $NUMBER from a module proxy in $WORK, and installs it in $DOWNLOADS/module.
# It needs a mount namespace of its own: an overlay keeps the made-up version out of the real module cache.
set -euo pipefail
module=$(go list -m) modules=$(go env GOMODCACHE)
versions=$WORK/proxy/$module/@v
mkdir -p "$versions" "$WORK"/{upper,work}
echo "v$NUMBER" >"$versions/list"
echo "{\"Version\": \"v$NUMBER\"}" >"$versions/v$NUMBER.info"
cp go.mod "$versions/v$NUMBER.mod"
# A proxy leaves out the directories that are modules of their own.
mapfile -t nested < <(git ls-files '*/go.mod' | sed 's|^|:(exclude)|; s|/go.mod$||')
git archive --format=zip --prefix="$module@v$NUMBER/" -o "$versions/v$NUMBER.zip" HEAD -- . "${nested[@]}"

mount -t overlay overlay -o "lowerdir=$modules,upperdir=$WORK/upper,workdir=$WORK/work" "$modules"
trap 'umount "$modules"; rm -rf "$WORK"/{upper,work}' EXIT
cd /
# The build cache indexes each module by its version, and an earlier run gave this version other files.
GODEBUG=goindex=0 GOPROXY=file://$WORK/proxy GOSUMDB=off GOBIN=$DOWNLOADS/module go install "$module"/cmd/nodebake{,-agent}@"v$NUMBER"
