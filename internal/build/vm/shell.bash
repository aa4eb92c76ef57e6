# Runs the host's scripts, one at a time. A request is "ID SCRIPT" and its reply
# "ID STATUS OUTPUT". Each ends in a NUL, which no bash string can hold.
exec 3<>/dev/virtio-ports/nodebake.shell || exit
while IFS= read -r -d '' -u 3 request; do
	output=$(
		exec </dev/null 2>&1 3>&-
		set -euo pipefail
		eval "${request#* }"
	)
	printf '%s %s %s\0' "${request%% *}" "$?" "$output" >&3
done
