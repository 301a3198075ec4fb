#!/bin/bash
# SPDX-License-Identifier: MIT
# shellcheck disable=SC2317 # check calls them.
# The subcommands of tnr-vgpu that need the module or root.
. "$(dirname "$0")/../lib.sh"
. "$TEST_TOP/tests/move/lib.sh"

CLI=$TEST_TMP/tnr-vgpu
SERVER=$TNR_SERVER
CONFIG=/etc/tnr-vgpu/client.conf
METRICS_PORT=9469
unset TNR_SERVER TNR_CONFIG LD_LIBRARY_PATH
PATH=$TEST_TMP/bin:${PATH//"$TNR_NVIDIA_TOOLS/bin:"/}:/usr/local/bin
chmod 755 "$TEST_TMP"
cp "$TNR_BIN/tnr-vgpu" "$TNR_BIN/libtnr-preload.so" "$TEST_TMP/"
cd "$TEST_TMP" || exit

# refuses REGEX COMMAND...
refuses() {
	exits_with 1 "${@:2}" &>said && matches "$1" "$(<said)"
}

# Does with the forwarder what systemd would, as far as attach can tell.
pretend_systemd() {
	mkdir -p bin /run/systemd/system
	cat >bin/systemctl <<'END'
#!/bin/bash
echo "$*" >>systemctl.log
pid=$(forwarder-ctl pid) || pid=
if [[ $pid && $* != *' enable '* ]]; then
	if [[ $1 == kill ]]; then kill -INT "$pid"; else kill "$pid"; fi
	while forwarder-ctl pid >/dev/null; do sleep 0.05; done
fi
if [[ $1 == restart ]]; then
	setsid "$TNR_BIN/tnr-forwarder" </dev/null &>>"$TNR_FORWARDER_LOG" &
	echo $! >/run/tnr-forwarder.pid
fi
END
	chmod +x bin/systemctl
}

# Reading all of the host's libraries takes a guest long, and the loader finds
# those without its cache.
hasten_ldconfig() {
	cp /etc/ld.so.cache .
	cat >bin/ldconfig <<'END'
#!/bin/sh
exec unshare --mount sh -c 'mount -t tmpfs none /usr/lib/x86_64-linux-gnu &&
	exec /sbin/ldconfig -f /etc/ld.so.conf.d/00-tnr-vgpu.conf "$@"' - "$@"
END
	chmod +x bin/ldconfig
}

installs_for_everyone() {
	prints ^Installed "$CLI" libs install --insecure &&
		prints '^GPU 0' as_nobody nvidia-smi -L
}

keeps_a_foreign_smi() {
	ln -sf /bin/true /usr/local/bin/nvidia-smi
	prints 'is not ours' "$CLI" libs install --insecure &&
		same /bin/true "$(readlink /usr/local/bin/nvidia-smi)" &&
		ln -sf /usr/local/lib/tnr-vgpu/driver/current/bin/nvidia-smi /usr/local/bin/
}

removes_libraries() {
	prints ^Removed "$CLI" libs remove &&
		same '' "$(find /usr/local/{bin,lib} /etc/ld.so.conf.d -maxdepth 1 \
			-name '*tnr-vgpu*' -o -name nvidia-smi)" &&
		! grep -q tnr-vgpu /etc/ld.so.cache
}

describes_what_exists() {
	local path

	"$CLI" cdi --output spec/tnr.json 2>/dev/null &&
		matches '"/usr/lib64/libnvidia-ml.so.1"' "$(<spec/tnr.json)" &&
		matches '"path": "/dev/nvidia0"' "$(<spec/tnr.json)" || return
	while read -r path; do
		[[ -e $path ]] || return
	done < <(sed -nE 's/.*"(hostPath|path)": "(.*)".*/\2/p' spec/tnr.json)
}

# traces_calls COMMAND...
traces_calls() {
	local pid

	rm -f trace.log
	"$CLI" trace >trace.log &
	pid=$!
	wait_until 20 test -s trace.log && "$@" >/dev/null &&
		wait_until 20 grep -qE '^[0-9:.]+ [0-9]+ .* = 0, status 0, [0-9]+ us$' trace.log
	set -- $?
	kill "$pid"
	return "$1"
}

metrics() {
	{ printf 'GET /metrics HTTP/1.0\r\n\r\n' >&3 && cat <&3; } 3<>"/dev/tcp/127.0.0.1/$METRICS_PORT"
}

has_few_capabilities() {
	# DAC_READ_SEARCH, NET_ADMIN, IPC_LOCK and SYS_ADMIN, in every thread.
	same $'CapPrm:\t0000000000205004' \
		"$(grep -h CapPrm "/proc/$(forwarder-ctl pid)"/task/*/status | sort -u)"
}

restarts() {
	grep -c ^restart systemctl.log
}

notifies_when_ready() {
	/usr/bin/python3 -IS - "$TNR_BIN/tnr-forwarder" <<'END'
import os, socket, sys
manager = socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM)
manager.bind("notify")
manager.settimeout(30)
os.environ["NOTIFY_SOCKET"] = os.path.abspath("notify")
pid = os.spawnl(os.P_NOWAIT, sys.argv[1], sys.argv[1])
try:
    assert manager.recv(512).startswith(b"READY=1\nSTATUS=attached")
    assert os.path.exists("/dev/nvidia0")
finally:
    os.kill(pid, 15)
    os.waitpid(pid, 0)
END
}

forwarder-ctl stop
check "status says how to attach" refuses 'tnr-vgpu attach HOST' "$CLI"
check "doctor misses the forwarder" refuses '^FAIL +forwarder' "$CLI" doctor
check "attach needs root" refuses 'needs root' as_nobody "$CLI" attach "$SERVER"
check "attach checks the server" refuses 'cannot connect' "$CLI" attach 127.0.0.1:1
check "and then saves nothing" test ! -e $CONFIG
check "attach says what to do without systemd" refuses 'start tnr-forwarder' "$CLI" attach "$SERVER"
check "the forwarder notifies when the GPUs show" notifies_when_ready

pretend_systemd
hasten_ldconfig
echo "metrics = 127.0.0.1:$METRICS_PORT" >>$CONFIG
sed -i '/^metrics =$/d' $CONFIG
wait_until 20 rmmod tnr_vgpu 2>/dev/null
check "attach loads the module, and waits for the GPUs" prints "^Attached to $SERVER: 1 GPU" \
	"$CLI" attach "$SERVER"
check "the forwarder has shed its privileges" has_few_capabilities
check "libs install distrusts a host without a key" refuses --insecure "$CLI" libs install
check "libs install serves every user" installs_for_everyone
check "libs install keeps another nvidia-smi" keeps_a_foreign_smi
check "doctor passes" prints '^ok +nodes' "$CLI" doctor
check "cdi names files that exist" describes_what_exists
check "trace shows calls" traces_calls nvidia-smi -L
check "trace is for root" same 600 "$(stat -c %a /run/tnr-vgpu/trace)"
check "metrics count calls" prints '^tnr_forwarder_calls_total [1-9]' metrics

exec {node}</dev/nvidiactl
check "status shows any user a process" prints "^process $$: operate.sh" as_nobody "$CLI"
check "attach again disturbs nobody" prints ^Attached "$CLI" attach
check "and restarts nothing" same 1 "$(restarts)"
start_job job && sim_start && unset TNR_SERVER || exit
attach_elsewhere() {
	LD_LIBRARY_PATH=$TNR_BIN/tests/mock "$CLI" attach "127.0.0.1:$SIM_PORT" "$@"
}
check "attach to another host names what cannot move" refuses "process $$ has no CUDA context" attach_elsewhere
check "and changes nothing" same 1 "$(restarts)"
check "with --force it moves the rest" prints "^Process ${JOB_PID[job]} is running on 127.0.0.1" \
	attach_elsewhere --force
check "which goes on" does job work
check "the new forwarder lists the old one's processes" prints "^process $$: operate.sh" "$CLI"
check "and counts them" prints '^tnr_forwarder_processes 2$' metrics
check "and traces them" traces_calls does job take 1
kill_job job
wait_until 20 prints '^tnr_forwarder_processes 1$' metrics >/dev/null
check "detach spares a process" refuses '1 process would lose' "$CLI" detach
check "unless forced" prints ^Detached "$CLI" detach --force
exec {node}<&-
check "and the nodes go" test ! -e /dev/nvidiactl
check "libs remove leaves nothing" removes_libraries

"$CLI" keygen new.key
check "an image can be prepared without its server" prints 'when it boots' \
	"$CLI" attach --no-start --key-file new.key 127.0.0.1:1
check "with a copy of the key" cmp new.key /etc/tnr-vgpu/client.key

"$CLI" keygen newer.key
cp $CONFIG kept.conf
check "attach refuses a name too long for a host" complains 2 'the host is too long' \
	"$CLI" attach --no-start --key-file newer.key "$(printf 'name.%.0s' {1..55})invalid"
check "and keeps the settings" cmp kept.conf $CONFIG
check "and the key" cmp new.key /etc/tnr-vgpu/client.key

LONG_NAME=$(printf 'name.%.0s' {1..45})invalid
"$CLI" attach --no-start "$LONG_NAME" >/dev/null
check "a long name is saved whole" prints "^server = $LONG_NAME\$" "$CLI" check-config

# Later tests share this boot.
cp ld.so.cache /etc/
rm -r /etc/tnr-vgpu /run/systemd
