#!/bin/bash
# SPDX-License-Identifier: MIT
# shellcheck disable=SC2317 # check calls them.
# The libraries that come only on request, and their ICD files.
. "$(dirname "$0")/../lib.sh"

CLI=$TNR_BIN/tnr-vgpu
export XDG_CACHE_HOME=$TEST_TMP/cache
STORE=$XDG_CACHE_HOME/tnr-vgpu/driver
unset LD_LIBRARY_PATH XDG_DATA_DIRS OCL_ICD_VENDORS __EGL_VENDOR_LIBRARY_DIRS
cd "$TEST_TMP" || exit

# serve VERSION STEM...
serve() {
	local stem

	VERSION=$1 COPY=$STORE/$1
	mkdir "$VERSION"
	for stem in libcuda libnvcuvid "${@:2}"; do
		echo $'\x7fELF\x02'"$(printf '%64s' "$stem")" >"$VERSION/$stem.so.$VERSION"
	done
	echo weights >"$VERSION/nvoptix.bin"
	sim_stop INT
	TNR_SIM_VERSION=$VERSION LD_LIBRARY_PATH=$PWD/$VERSION sim_start
}

has() {
	same "$*" "$(cd "$COPY" && find lib share -type f -printf '%f\n' 2>/dev/null |
		sed "s/.so.$VERSION//" | LC_ALL=C sort | xargs)"
}

# installs WITH FILE...
installs() {
	"$CLI" libs install --user ${1:+--with "$1"} &>said && has "${@:2}"
}

in_run() {
	"$CLI" run printenv "$1" 2>/dev/null
}

library_in() {
	python3 -c 'import json, sys; print(json.load(open(sys.argv[1]))["ICD"]["library_path"])' "$1"
}

loaders_find_libraries() {
	local vulkan egl

	vulkan=$(in_run XDG_DATA_DIRS) egl=$(in_run __EGL_VENDOR_LIBRARY_DIRS)
	same /usr/local/share:/usr/share "${vulkan#*:}" &&
		grep -q libEGL_nvidia "$COPY/lib/$(library_in "${vulkan%%:*}"/vulkan/icd.d/*.json)" &&
		grep -q libEGL_nvidia "$COPY/lib/$(library_in "${egl%%:*}"/*.json)" &&
		grep -q libnvidia-opencl "$COPY/lib/$(cat "$(in_run OCL_ICD_VENDORS)"*.icd)"
}

ALL=(libEGL_nvidia libnvidia-rtcore libnvidia-opencl libnvoptix)
serve 580.1.2 "${ALL[@]}" || exit
check "video comes unasked, and nothing large" installs '' libcuda libnvcuvid
check "the rest is offered" same 'graphics opencl optix' "$(sed -n "s/^'--with \(.*\)' would.*/\1/p" said | xargs)"
check "run then leaves the loaders alone" exits_with 1 in_run XDG_DATA_DIRS
check "a group brings its files" installs optix libcuda libnvcuvid libnvidia-rtcore libnvoptix nvoptix.bin
check "'none' drops earlier ones" installs 'None, opencl' libcuda libnvcuvid libnvidia-opencl nvidia.icd
check "another is added to those" installs graphics 10_nvidia.json libEGL_nvidia libcuda libnvcuvid \
	libnvidia-opencl libnvidia-rtcore nvidia.icd nvidia_icd.json
if [[ -e /etc/OpenCL/vendors/nvidia.icd ]]; then
	ok "run shows them to the loaders # SKIP: this machine has NVIDIA's ICD files"
else
	check "run shows them to the loaders" loaders_find_libraries
fi
check "the user's choice of OpenCL stays" same mine "$(OCL_ICD_VENDORS=mine in_run OCL_ICD_VENDORS)"
check "an unknown group is refused" complains 2 "no group 'vulkan': give graphics" \
	"$CLI" libs install --user --with graphics,vulkan
check "so is an empty list" complains 2 'no group' "$CLI" libs install --user --with ,

serve 580.3.4 libnvidia-opencl libnvoptix || exit
check "a group that the server lacks is named" complains 0 'no graphics, .* no libEGL_nvidia' "$CLI" run true
check "the next driver's copy has the same groups" has libcuda libnvcuvid libnvidia-opencl nvidia.icd
check "libs remove forgets them" prints ^Removed "$CLI" libs remove --user
check "and leaves nothing" same '' "$(ls -A cache)"
