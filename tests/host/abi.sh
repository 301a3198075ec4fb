#!/bin/bash
# SPDX-License-Identifier: MIT
# The ABI tables agree with NVIDIA's source, and the checker sees when not.
. "$(dirname "$0")/../lib.sh"

check_abi=$TEST_TOP/scripts/check-abi

if ! tree=$("$TEST_TOP/scripts/nvidia-source"); then
	not_ok "gets NVIDIA's source"
	exit 1
fi

check "the tables match Debian's source" \
	prints '^[0-9.]+: [0-9]{3} rows, 0 errors$' "$check_abi" "$tree"

# Each mistake is in a row of its own, so that one run can show them all.
cat >"$TEST_TMP/rows.sed" <<'END'
/"NV_ESC_RM_FREE"/s/"size": 16/"size": 20/
/"UVM_FREE"/s/"status_at": 16/"status_at": 12/
/"NV2080_CTRL_CMD_GPU_GET_ID"/s/"id": [0-9]*/"id": 545259849/
/"NV0080_CTRL_CMD_GPU_GET_CLASSLIST"/s/\[.*\]/[]/
/"UVM_MM_INITIALIZE"/s/\[.*\]/[]/
/"UVM_MAP_EXTERNAL_ALLOCATION"/s/, {"kind": "client"[^}]*}//
/"NV01_DEVICE_0"/s/"at": 8/"at": 12/
/"NV2080_CTRL_CMD_GR_GET_INFO"/s/"element": 8/"element": 4/
/"NV2080_CTRL_CMD_GPU_GET_INFO"/s/"count_at": 0/"count_at": 4/
/"NV2080_CTRL_CMD_GPU_GET_ENGINES"/s/"input_only": false/"input_only": true/
/"NV2080_CTRL_CMD_CE_GET_CAPS"/s/"pointer"/"unused"/
s/"id": 8321, "name": "NV2081_BINAPI"/"id": 8322, "name": "NV2082_BINAPI_PRIVILEGED"/
/"NV2080_CTRL_CMD_PERF_GET_GPUMON_PERFMON_UTIL_SAMPLES"/d
/"HOPPER_CHANNEL_GPFIFO_A"/s/"has_get": true/"has_get": false/
s/"userd_offset_at": 64/"userd_offset_at": 72/
END
cat >"$TEST_TMP/dump" <<END
#!/bin/sh
"$TNR_BIN/tnr-abi-dump" "\$1" | sed -f "$TEST_TMP/rows.sed"
END
chmod +x "$TEST_TMP/dump"
sed -e 's/\(NV_USERD_GP_PUT\) .*/\1 0x90/' \
	-e 's/uint64_t ring_address;/uint32_t ring_address;/' \
	"$TEST_TOP/lib/abi/nvidia.h" >"$TEST_TMP/nvidia.h"

output=$("$check_abi" --dump "$TEST_TMP/dump" --header "$TEST_TMP/nvidia.h" "$tree")
check "mistakes give status 1" same 1 $?

# catches NAME ERROR
catches() {
	check "catches $1" matches "^error: $2" "$output"
}

catches "a wrong size" 'NV_ESC_RM_FREE: size is 20'
catches "a wrong status offset" 'UVM_FREE: status offset is 12'
catches "a wrong id" 'NV2080_CTRL_CMD_GPU_GET_ID: id is'
catches "an unlisted pointer" '.*_GET_CLASSLIST: unlisted pointer classList at 8'
catches "an unlisted descriptor" 'UVM_MM_INITIALIZE: unlisted fd'
catches "an unlisted client" 'UVM_MAP_EXTERNAL_ALLOCATION: unlisted client'
catches "a misplaced field" 'NV01_DEVICE_0: has no client at 12'
catches "a wrong element size" '.*_GR_GET_INFO: grInfoList: element size is 4'
catches "a wrong count" '.*_GPU_GET_INFO: gpuInfoList: count offset is 4'
catches "a wrong direction" '.*_GET_ENGINES: engineList: the driver writes'
catches "a pointer called unused" '.*_CE_GET_CAPS: capsTbl: the driver follows'
catches "a privileged row" 'NV2082_BINAPI_PRIVILEGED: needs privilege'
catches "a firmware control with a pointer" 'control 0x2080a083: passes as flat'
catches "a GPGet that is denied" 'HOPPER_CHANNEL_GPFIFO_A: having GPGet is'
catches "a wrong layout" 'userd_offset_at: value is 72'
catches "a wrong constant" 'NV_USERD_GP_PUT: value is 144'
catches "a wrong struct" 'nv_channel_params.ring_address: size is 4'

check "refuses a folder that is no source tree" exits_with 2 "$check_abi" "$TEST_TMP"
