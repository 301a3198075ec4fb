#!/bin/bash
# SPDX-License-Identifier: MIT
# shellcheck disable=SC2317 # check calls.
# make install and make uninstall, into a folder. tests/install has the real thing.
. "$(dirname "$0")/../lib.sh"

STAGE="$TEST_TMP/a stage"
PREFIX=/opt/gpu
HOME_DIR=$STAGE$PREFIX
VERSION=$(sed -n '1s/.*(\(.*\)).*/\1/p' "$TEST_TOP/debian/changelog")
SOURCES=$HOME_DIR/src/tnr-vgpu-$VERSION

# BUILD must be spelt as in the build, or make would not know its own files.
staged_make() {
	env -u MAKEFLAGS -u MAKELEVEL make -s -C "$TEST_TOP" DESTDIR="$STAGE" PREFIX="$PREFIX" \
		BUILD="$(realpath --relative-base="$TEST_TOP" "$TNR_BIN")" "$@"
}

units_start_installed_programs() {
	local program

	for program in tnr-forwarder tnr-gpud; do
		prints "^ExecStart=$PREFIX/sbin/$program " cat "$HOME_DIR/lib/systemd/system/$program.service" &&
			test -x "$HOME_DIR/sbin/$program" || return
	done
}

sources_are_complete() {
	local file

	while read -r file; do
		[[ $file == probed.h || -e $SOURCES/$file || -e $SOURCES/kmod/$file ]] ||
			same "$file" "no such file" || return
	done < <(sed -n 's/^#include "\(.*\)"/\1/p' "$SOURCES"/*/*.[ch] | sort -u)
}

# mentions_all FILE: FILE has each word of the standard input, which has some.
mentions_all() {
	local word words

	words=$(sort -u | grep .) || return
	for word in $words; do
		sed 's/\\-/-/g; s/\\f[BIRP]//g' "$1" | grep -qwF -- "$word" ||
			same "$word in ${1##*/}" "no such word" || return
	done
}

# interface PROGRAM: the commands and options that its help names.
interface() {
	local command

	"$TNR_BIN/$1" --help | grep -oE -- '--[a-z][a-z-]+'
	[[ $1 == tnr-vgpu ]] || return 0
	for command in $("$TNR_BIN/$1" help | sed -n 's/^  \([a-z][a-z]*\) .*/\1/p'); do
		echo "$command"
		"$TNR_BIN/$1" help "$command" | grep -E '^(Usage:|  -)' | grep -oE -- '--[a-z][a-z-]+'
	done
}

sample_keys() {
	sed -nE 's/^[#;]? ?([a-z][a-z_-]*) *=.*/\1/p' "$TEST_TOP/docs/examples/$1"
}

# completions WORD...: what Tab offers for the last word.
completions() (
	# shellcheck source=/dev/null
	. "$HOME_DIR/share/bash-completion/completions/$1"
	COMP_WORDS=("$@") COMP_CWORD=$(($# - 1))
	"_${1//-/_}" 2>/dev/null
	echo "${COMPREPLY[*]}"
)

check "make install works" staged_make install
check "everything is under PREFIX" same '' "$(find "$STAGE" ! -type d ! -path "$HOME_DIR/*")"
check "the units start the installed programs" units_start_installed_programs
check "the module's sources are complete" sources_are_complete
check "DKMS has the package's version" prints "^PACKAGE_VERSION=\"$VERSION\"" cat "$SOURCES/dkms.conf"

for program in bin/tnr-vgpu sbin/tnr-forwarder sbin/tnr-gpud; do
	name=${program#*/}
	check "$name has the package's version" prints "^$name $VERSION\$" "$HOME_DIR/$program" --version
	check "$name's manual has every option" \
		mentions_all "$HOME_DIR"/share/man/man?/"$name".? < <(interface "$name")
done
for name in tnr-vgpu tnr-gpud; do
	check "$name's completion has every option" \
		mentions_all "$HOME_DIR/share/bash-completion/completions/$name" < <(interface "$name")
done
check "client.conf's manual has every key" \
	mentions_all "$HOME_DIR/share/man/man5/tnr-vgpu-client.conf.5" < <(sample_keys client.conf)
check "gpud.conf's manual has every key" \
	mentions_all "$HOME_DIR/share/man/man5/tnr-gpud.conf.5" < <(sample_keys gpud.conf)
check "Tab completes a command" same attach "$(completions tnr-vgpu at)"
check "Tab completes a command's option" same --json "$(completions tnr-vgpu status --j)"

echo mine >"$HOME_DIR/bin/other"
check "make uninstall works" staged_make uninstall
check "it removes our files, and no others" same "$HOME_DIR/bin/other" \
	"$(find "$STAGE" -mindepth 1 \( ! -type d -o -name '*tnr*' \))"

check "make install-gpud works" staged_make install-gpud
check "a GPU host gets no part of the client" same '' "$(find "$STAGE" -name '*tnr-vgpu*')"
