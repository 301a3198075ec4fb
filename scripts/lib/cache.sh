# SPDX-License-Identifier: MIT
# shellcheck shell=bash
# The download cache. It lies outside the checkout, so that clones share it.

# A step that fails must never leave half an entry behind.
shopt -s inherit_errexit

CACHE=${XDG_CACHE_HOME:-$HOME/.cache}/tnr_vgpu

die() {
	echo "${0##*/}: $*" >&2
	exit 1
}

# cached NAME FUNCTION [ARG...]: print the folder NAME of the cache. If it is
# missing, FUNCTION fills it first. FUNCTION runs in an empty scratch folder,
# and gets the folder to fill before the other arguments.
cached() {
	local entry=$CACHE/$1 fill=$2
	shift 2

	if [[ ! -d $entry ]]; then
		mkdir -p "$CACHE"
		(
			flock 9
			[[ ! -d $entry ]] || exit 0
			work=$(mktemp -d "$entry.XXXXXX")
			trap 'rm -rf "$work"' EXIT
			mkdir "$work/scratch" "$work/entry"
			cd "$work/scratch" || exit
			"$fill" "$work/entry" "$@" >&2
			# Testing the call itself would switch set -e off inside it.
			# shellcheck disable=SC2181
			(($? == 0)) && mv "$work/entry" "$entry"
		) 9>"$entry.lock"
	fi
	[[ -d $entry ]] && echo "$entry"
}
