# SPDX-License-Identifier: MIT
# shellcheck shell=bash
# The packages that install without root.

pack_tarballs() {
	local name=tnr-vgpu-$VERSION

	plain_tar -C "$WORK" --transform "s/^client/$name/" -czf "$OUT/$name-linux-x86_64.tar.gz" client
	name=tnr-gpud-$VERSION
	plain_tar -C "$WORK" --transform "s/^gpud/$name/" -czf "$OUT/$name-linux-x86_64.tar.gz" gpud
}

# auditwheel names the oldest glibc that the programs would run on.
pack_wheel() {
	local verdict

	python3 -B dist/python/backend.py "$WORK/client" "$OUT"
	verdict=$("$TOOLCHAIN/tools/bin/python" -m auditwheel show "$OUT"/*.whl | tr '\n' ' ')
	[[ $verdict =~ platform\ tag:\ +\"manylinux_2_(1[0-9]|2[0-8])_ ]] && return
	echo "the wheel is not manylinux_2_28: $verdict" >&2
	return 1
}

pack_conda() {
	local tree=$WORK/conda

	cp -r "$WORK/client" "$tree"
	mkdir "$tree/info"
	(cd "$WORK/client" && find -- * -type f | sort) >"$tree/info/files"
	cat >"$tree/info/index.json" <<-END
		{
		  "name": "tnr-vgpu",
		  "version": "$VERSION",
		  "build": "0",
		  "build_number": 0,
		  "depends": ["__glibc >=2.28"],
		  "license": "MIT",
		  "subdir": "linux-64",
		  "timestamp": ${SOURCE_DATE_EPOCH}000
		}
	END
	(cd "$tree" && plain_tar -cjf "$OUT/tnr-vgpu-$VERSION-0.tar.bz2" -- *)
}
