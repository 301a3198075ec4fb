# SPDX-License-Identifier: MIT
# shellcheck shell=bash
# debs and rpms. Their daemons use the distribution's libmicrohttpd.

# quietly COMMAND...: it is heard only if it fails.
quietly() {
	"$@" >"$WORK/log" 2>&1 && return
	cat "$WORK/log" >&2
	return 1
}

pack_debs() {
	TNR_PROGRAMS=$WORK/programs LICENSES=$TOOLCHAIN/licenses \
		quietly make deb BUILD="$WORK/debs"
	mv "$WORK"/debs/*.deb "$OUT"
}

pack_rpms() {
	local part

	for part in client dkms gpud; do
		stage "$WORK/rpm/$part" /usr "install-$part"
	done
	install -D dkms/register "$WORK/rpm/dkms/usr/libexec/tnr-vgpu-dkms-register"
	quietly rpmbuild -bb --define "_topdir $WORK/rpm" --define "tnr_version $VERSION" \
		--define "_dbpath $WORK/rpm/database" dist/rpm/tnr-vgpu.spec
	mv "$WORK"/rpm/RPMS/*/*.rpm "$OUT"
}
