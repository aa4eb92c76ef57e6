# Usage: ROOT COMMAND...
# Runs a command in a throw-away root, as process 1 of a mount namespace of its own.
# A chroot would not do: the kernel allows no user namespace in one.
set -euo pipefail
root=$1
shift
mount --bind "$root" "$root"
cd "$root"
mkdir -p host
mount -t proc proc proc
mount --rbind /dev dev
pivot_root . host
hash -r
umount --lazy /host
exec env -i PATH=/usr/sbin:/usr/bin LC_ALL=C.UTF-8 "$@"
