#!/bin/bash
# SPDX-License-Identifier: MIT
# The linter of include directions, on a small tree of its own.
. "$(dirname "$0")/../lib.sh"

cd "$TEST_TMP" || exit

lint() {
	find . -name '*.[ch]' -exec "$TEST_TOP/scripts/check-includes" {} + >&2
}

# add FILE HEADER...
add() {
	local file

	for file; do
		mkdir -p "${file%/*}" && touch "$file"
	done
	printf '#include "%s"\n' "${@:2}" >"$1"
}

# refuses FILE INCLUDE REGEX: what is said of INCLUDE as the second line of FILE.
refuses() {
	local status=0

	mkdir -p "${1%/*}"
	printf '#include <stdio.h>\n#include %s\n' "$2" >"$1"
	complains 1 "^$1:$3" lint || status=1
	rm "$1"
	return "$status"
}

add kmod/main.c kmod/file.h uapi/wire.h
add lib/pages/page.h lib/link/link.h lib/io/loop.h lib/abi/abi.h lib/base/util.h
add cli/main.c lib/config/config.h lib/link/link.h uapi/wire.h
add forwarder/preload/hooks/open.c forwarder/preload/file.h forwarder/port.h
add forwarder/libcuda/hints.h forwarder/libcuda/buffers.h lib/abi/abi.h
add forwarder/core/memory/memory.h forwarder/core/{connection,memory/region}.h
add forwarder/core/rm/rm.h forwarder/core/{memory/memory,rm/object}.h forwarder/libcuda/hints.h
add forwarder/core/call.c forwarder/core/{session,memory/memory,rm/rm}.h
add gpud/main.c gpud/{policy,driver/driver,listener/listener,worker/worker}.h
add gpud/worker/checks/gpus.c gpud/{policy,driver/driver,worker/worker}.h
add tests/unit/any.c forwarder/core/rm/object.h gpud/worker/worker.h

check "a tree that keeps the rules passes" lint
check "a wrong include is named with its file, line and rule" \
	refuses lib/base/new.c '"lib/io/loop.h"' \
	'2: includes lib/io/loop.h, but lib/base/\*\* may include only lib/base/\*\*, uapi/\*\*$'
check "a relative path is followed" \
	refuses lib/abi/new.c '"../io/loop.h"' '2: includes lib/io/loop.h'
check "and so are angle brackets" refuses kmod/new.c '<lib/io/loop.h>' '2: includes'
check "a new folder needs a rule" refuses lib/new/new.c '<stdio.h>' '1: no rule covers'

while read -r folder header; do
	check "$folder cannot include $header" \
		refuses "$folder/new.c" "\"$header\"" "2: includes $header, but"
done <<'END'
uapi lib/base/util.h
lib/link lib/config/config.h
cli lib/pages/page.h
forwarder/module forwarder/preload/file.h
forwarder/preload/hooks forwarder/core/session.h
forwarder/libcuda forwarder/port.h
forwarder/core forwarder/core/memory/region.h
forwarder/core forwarder/core/rm/object.h
forwarder/core/rm forwarder/libcuda/buffers.h
forwarder/core/memory forwarder/core/rm/rm.h
forwarder/core/memory forwarder/core/session.h
gpud gpud/driver/driver.h
gpud/driver gpud/policy.h
gpud/listener gpud/worker/worker.h
gpud/worker/checks gpud/listener/listener.h
END
