# SPDX-License-Identifier: MIT
# shellcheck shell=bash
# OCI images: Debian 12, with a tarball's files in /usr/local. They need no engine.

# pack_image NAME TREE UMOCI-CONFIG-OPTION...: from base.oci, at the time $created.
pack_image() {
	local layout=$WORK/$1.oci

	cp -r "$WORK/base.oci" "$layout"
	plain_tar -C "$WORK" --transform "s,^$2,usr/local," -cf "$WORK/layer.tar" "$2"
	umoci raw add-layer --history.created "$created" --image "$layout:base" --tag "$1" "$WORK/layer.tar"
	umoci config --no-history --image "$layout:$1" \
		--created "$created" \
		--config.label "org.opencontainers.image.version=$VERSION" \
		--config.env PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin "${@:3}"
	umoci rm --image "$layout:base"
	umoci gc --layout "$layout"
	plain_tar -C "$layout" -cf "$OUT/$1-$VERSION.oci.tar" oci-layout index.json blobs
}

pack_images() {
	local base created

	created=$(date -u -d "@$SOURCE_DATE_EPOCH" +%FT%TZ)
	base=$(scripts/debian-root bookworm)
	umoci init --layout "$WORK/base.oci"
	umoci new --image "$WORK/base.oci:base"
	umoci raw add-layer --history.created "$created" --image "$WORK/base.oci:base" "$base/root.tar"

	pack_image tnr-vgpu client --config.entrypoint tnr-vgpu --config.cmd shell
	# The variables have NVIDIA's container toolkit add the libraries that gpud serves.
	pack_image tnr-gpud gpud --config.entrypoint tnr-gpud --config.exposedports 7468/tcp \
		--config.env NVIDIA_VISIBLE_DEVICES=all \
		--config.env NVIDIA_DRIVER_CAPABILITIES=compute,utility
}
