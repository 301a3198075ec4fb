# SPDX-License-Identifier: MIT
# shellcheck shell=bash
# The trees that packages are made of, in $WORK.

# Stripped, and with no path of this machine to look for libraries in.
prepare_programs() {
	local name

	mkdir "$WORK/programs"
	for name in tnr-vgpu tnr-forwarder tnr-gpud tnr-ldconfig libtnr-preload.so; do
		strip --strip-unneeded -o "$WORK/programs/$name" "$PROGRAMS/$name"
		[[ $name == tnr-ldconfig ]] || patchelf --remove-rpath "$WORK/programs/$name"
	done
}

patchelf() {
	"$TOOLCHAIN/tools/bin/patchelf" "$@"
}

# stage FOLDER PREFIX MAKE-ARGUMENT...
stage() {
	make -s DESTDIR="$1" PREFIX="$2" BUILD="$WORK/programs" PREBUILT=1 \
		LICENSES="$TOOLCHAIN/licenses" "${@:3}"
}

stage_client() {
	stage "$WORK/client" '' install-cli
}

# With the client, for "invite". Its unit expects it in /usr/local.
stage_gpud() {
	local library tree=$WORK/gpud

	stage "$WORK/staged" /usr/local install-cli install-gpud
	mv "$WORK/staged/usr/local" "$tree"
	mkdir "$tree/lib/tnr-gpud"
	for library in "$TOOLCHAIN"/shared/*.so.*; do
		strip --strip-unneeded -o "$tree/lib/tnr-gpud/${library##*/}" "$library"
		# shellcheck disable=SC2016 # The loader expands it.
		patchelf --set-rpath '$ORIGIN' "$tree/lib/tnr-gpud/${library##*/}"
	done
	# shellcheck disable=SC2016
	patchelf --force-rpath --set-rpath '$ORIGIN/../lib/tnr-gpud' "$tree/sbin/tnr-gpud"
}

# The same files give the same archive.
plain_tar() {
	tar --sort=name --owner=0 --group=0 --numeric-owner --mtime="@$SOURCE_DATE_EPOCH" "$@"
}
