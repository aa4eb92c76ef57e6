#!/bin/bash
# Runs a command, given as the arguments, on what looks like a running server.
# Vendors' packages assume one: their scripts start units, load modules and set
# sysctls. This script is mounted over each such program, in a mount namespace
# that ends with the command, so scripts find the programs at their usual paths.
real=/run/nodebake-real
name=${0##*/}

kernel() {
	local newest
	newest=$(printf '%s\n' /boot/vmlinuz-* | sort --version-sort | tail -n 1)
	echo "${newest#/boot/vmlinuz-}"
}

case $name in
standin.sh)
	set -e
	chmod 755 "$0"
	# Scripts enable their units only if the second directory exists. SYSTEMD_OFFLINE keeps systemctl from starting any.
	mkdir -p $real /run/systemd/system
	for program in /usr/bin/systemctl /usr/bin/kmod /usr/sbin/sysctl /usr/bin/uname; do
		if [[ -f $program ]]; then
			cp "$program" $real/
			mount --bind "$0" "$program"
		fi
	done
	exec "$@"
	;;
systemctl)
	# Offline, it ignores "start" but refuses "enable --now".
	args=()
	for arg; do
		[[ $arg == --now ]] || args+=("$arg")
	done
	exec -a "$0" $real/systemctl "${args[@]}"
	;;
modprobe)
	exec -a "$0" $real/kmod --dry-run --set-version "$(kernel)" "$@"
	;;
depmod)
	[[ " $*" == *" "[0-9]* ]] || set -- "$@" "$(kernel)"
	exec -a "$0" $real/kmod "$@"
	;;
modinfo)
	exec -a "$0" $real/kmod --set-version "$(kernel)" "$@"
	;;
kmod | lsmod | insmod | rmmod)
	exec -a "$0" $real/kmod "$@"
	;;
sysctl)
	# The node applies /etc/sysctl.d as it boots.
	for arg; do
		[[ $arg =~ =|^--(system|load|write)$|^-[a-z]*[pfw] ]] && exit 0
	done
	exec -a "$0" $real/sysctl "$@"
	;;
uname)
	out=$($real/uname "$@") || exit
	echo "${out//"$($real/uname -r)"/$(kernel)}"
	;;
*)
	# reboot, runlevel and the like are links to systemctl.
	exec -a "$0" $real/systemctl "$@"
	;;
esac
