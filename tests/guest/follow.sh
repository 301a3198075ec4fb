#!/bin/bash
# SPDX-License-Identifier: MIT
# shellcheck disable=SC2317 # check calls them.
# An attached machine follows its GPU host: the libraries, and the CDI spec.
. "$(dirname "$0")/../lib.sh"

CLI=$TNR_BIN/tnr-vgpu
SPEC=/etc/cdi/tnr-vgpu.json
CURRENT=/usr/local/lib/tnr-vgpu/driver/current
VULKAN_ICD=/etc/vulkan/icd.d/tnr-vgpu.json
NEWER=580.1.2
cd "$TEST_TMP" || exit

# Only the simulator finds NVIDIA's files, and ldconfig would take a guest long.
as_client() {
	env -u LD_LIBRARY_PATH PATH="$TEST_TMP/bin:/usr/bin" "$CLI" "$@"
}

spec_has() {
	wait_until 60 grep -qs "$1" $SPEC
}

# Only in a guest is the simulator on another machine.
run_distrusts_a_host_without_a_key() {
	local -x XDG_CACHE_HOME=$TEST_TMP/cache

	complains 0 'not fetched without a key' as_client run true && [[ ! -e cache ]] &&
		prints '^GPU 0' as_client run --insecure nvidia-smi -L
}

check "run takes no code from a host without a key, unless told to" run_distrusts_a_host_without_a_key

mkdir bin newer
ln -s /bin/true bin/ldconfig
echo $'\x7fELF\x02'"$(printf '%64s' '')" >newer/libnvidia-ml.so.$NEWER
cp newer/{libnvidia-ml,libEGL_nvidia}.so.$NEWER
sim_start && forwarder-ctl restart && as_client libs install --with graphics &>/dev/null || exit

install -D /dev/null $SPEC
env -u LD_LIBRARY_PATH PATH="$TEST_TMP/bin" "$CLI" follow &>follow.log &
follower=$!
check "a stale spec is rewritten at the start" spec_has "libnvidia-ml.so.$TNR_SIM_VERSION"

sim_stop INT
TNR_SIM_GPUS=4 TNR_SIM_MIG=1 TNR_SIM_VERSION=$NEWER LD_LIBRARY_PATH=$PWD/newer sim_start "$SIM_PORT" || exit
check "and when the driver changes" spec_has "libnvidia-ml.so.$NEWER"
check "with the new GPUs" spec_has /dev/nvidia4
check "the libraries are the new driver's" cmp {newer,$CURRENT/lib}/libnvidia-ml.so.$NEWER
check "the spec has the nodes of MIG instances" spec_has /dev/nvidia-caps/nvidia-cap
check "and the ICD files of the groups that were chosen" spec_has '"/etc/vulkan/icd.d/nvidia_icd.json"'
check "the system has those too" grep -q libEGL_nvidia $VULKAN_ICD

# Later tests share this boot.
kill "$follower"
as_client libs remove >/dev/null
check "until the libraries are removed" test ! -e $VULKAN_ICD
rm -r /etc/cdi
