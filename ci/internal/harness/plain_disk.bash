# Usage: APT-URL [PACKAGE]...
# Makes disk.raw, a plain Debian 13 that boots under UEFI, with no loop device or VM.
url=$1
shift
arch=$(dpkg --print-architecture)
case $arch in
amd64) efi=x64 console=ttyS0 ;;
arm64) efi=aa64 console=ttyAMA0 ;;
esac
root=$WORK/root
packages=(
	"linux-image-cloud-$arch" initramfs-tools zstd systemd-boot-efi
	systemd systemd-sysv systemd-resolved libnss-myhostname udev dbus kmod e2fsprogs
	ca-certificates curl iproute2 netbase openssh-server procps sudo "$@"
)
mmdebstrap --mode=root --variant=minbase --include="${packages[*]}" --aptopt="$WORK/apt.conf" \
	--dpkgopt=force-unsafe-io trixie "$root" "$WORK/debian.sources"

# put PATH writes its input to a file in the image.
put() { install -D -m 644 /dev/stdin "$root$1"; }

# Nothing of the host stays, and nothing that names one machine.
rm -f "$root"/etc/apt/{sources.list,sources.list.d/*,apt.conf.d/99mmdebstrap} "$root"/etc/dpkg/dpkg.cfg.d/99mmdebstrap \
	"$root"/etc/ssh/ssh_host_* "$root"/var/lib/dbus/machine-id
put /etc/machine-id </dev/null
put /etc/hostname <<<debian
put /etc/hosts <<<$'127.0.0.1 localhost\n::1 localhost'
ln -sfn ../run/systemd/resolve/stub-resolv.conf "$root/etc/resolv.conf"
put /etc/fstab <<<'LABEL=root / ext4 rw,errors=remount-ro 0 1'
put /etc/apt/sources.list.d/debian.sources <<END
Types: deb
URIs: $url
Suites: ./
Trusted: yes
END
put /etc/systemd/network/90-dhcp.network <<END
[Match]
Name=en* eth*

[Network]
DHCP=yes
END
# With an empty machine-id, no boot counts as the first.
put /etc/systemd/system/sshd-keygen.service.d/always.conf <<<$'[Unit]\nConditionFirstBoot='
chroot "$root" systemctl enable systemd-networkd.service
# They would take apt's lock at a random time.
chroot "$root" systemctl mask apt-daily.timer apt-daily-upgrade.timer
# Also for a cloud-init that is installed later.
put /etc/cloud/cloud.cfg.d/99-nocloud.cfg <<END
datasource_list: [ NoCloud ]
network: {config: disabled}
apt: {preserve_sources_list: true}
END

esp=$WORK/esp.img
mkfs.vfat -F 32 -C "$esp" $((256 * 1024))
mmd -i "$esp" ::EFI ::EFI/BOOT ::loader ::loader/entries
mcopy -i "$esp" "$root/usr/lib/systemd/boot/efi/systemd-boot$efi.efi" "::EFI/BOOT/BOOT${efi^^}.EFI"
mcopy -i "$esp" "$root"/boot/vmlinuz-* ::vmlinuz
mcopy -i "$esp" "$root"/boot/initrd.img-* ::initrd.img
cat >"$WORK/debian.conf" <<END
linux /vmlinuz
initrd /initrd.img
options root=LABEL=root ro quiet console=$console
END
mcopy -i "$esp" "$WORK/debian.conf" ::loader/entries/debian.conf

truncate -s 6G disk.raw
sgdisk -n 1:1M:+256M -t 1:ef00 -n 2:257M:+5886M -t 2:8300 disk.raw
dd if="$esp" of=disk.raw bs=1M seek=1 conv=notrunc,sparse status=none
mke2fs -q -t ext4 -L root -E "offset=$((257 << 20)),nodiscard,lazy_itable_init=0" -d "$root" disk.raw 5886M
fallocate --dig-holes disk.raw
chmod a-w disk.raw
