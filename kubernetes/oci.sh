# SPDX-License-Identifier: MIT
# shellcheck shell=bash

# oci_pack FILE TAG BASE.tar FOLDER UMOCI-CONFIG-OPTION...: an image of two layers.
oci_pack() (
	work=$(mktemp -d -t tnr-oci.XXXXXX)
	trap 'rm -rf "$work"' EXIT
	image=$work/layout:$2

	chmod 755 "$4"
	tar --sort=name --owner=0 --group=0 --numeric-owner -C "$4" -cf "$work/layer.tar" .
	umoci init --layout "$work/layout"
	umoci new --image "$image"
	umoci raw add-layer --image "$image" "$3"
	umoci raw add-layer --image "$image" "$work/layer.tar"
	umoci config --no-history --image "$image" "${@:5}"
	umoci gc --layout "$work/layout"
	mkdir -p "$(dirname "$1")"
	tar -C "$work/layout" -cf "$1" oci-layout index.json blobs
)
