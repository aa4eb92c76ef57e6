# Usage: PACKAGE...
# Makes a flat, unsigned apt repository of the packages and all that they depend on.
mkdir -p "$WORK"/{etc/{apt.conf.d,preferences.d,sources.list.d},lists/partial,archives/partial}
cp "$WORK/debian.sources" "$WORK/etc/sources.list.d/"
touch "$WORK/status"
cat >>"$WORK/apt.conf" <<END
Dir::Etc "$WORK/etc";
Dir::Etc::netrc "/etc/apt/auth.conf";
Dir::Etc::netrcparts "/etc/apt/auth.conf.d";
Dir::State "$WORK";
Dir::State::status "$WORK/status";
Dir::Cache "$WORK";
Dir::Log "$WORK";
Acquire::Languages "none";
END
export APT_CONFIG=$WORK/apt.conf
apt-get -q update --error-on=any
apt-get -q install --yes --download-only --no-install-recommends -- "$@"

find "$WORK/archives" -name '*.deb' -exec mv -t . {} +
apt-ftparchive packages . >Packages
# Dated in the past, because apt refuses a Release that is ahead of the guest's clock.
apt-ftparchive release . | sed 's/^Date: .*/Date: Wed, 01 Jan 2025 00:00:00 UTC/' >"$WORK/Release"
mv "$WORK/Release" .
