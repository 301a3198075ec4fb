#!/bin/bash
# SPDX-License-Identifier: MIT
# shellcheck disable=SC2317 # check calls.
# Usage: steps.sh STEP
#
# What the user types on the test machine, and what must then hold. It changes
# the system, so only ./machine.sh runs it. $SERVER is the simulator's address,
# and $DRIVER its version.
. "$(dirname "$0")/../lib.sh"

[[ $TEST_TOP == /srv/check ]] || exit
cd "$TEST_TOP" || exit
export DEBIAN_FRONTEND=noninteractive

BUILD_PACKAGES=(gcc make pkgconf libjansson-dev libmicrohttpd-dev libnl-genl-3-dev
	libseccomp-dev libssl-dev liburing-dev libxxhash-dev)

quietly() {
	"$@" >"$TEST_TMP/output" 2>&1 && return
	note "$(tail -n 40 "$TEST_TMP/output")"
	return 1
}

as_user() {
	runuser -u user -- env -C /home/user "$@"
}

has_module_for() {
	prints ", ${1/./\\.}\\..*: installed" dkms status tnr-vgpu
}

shows_gpu() {
	prints '^\| NVIDIA-SMI ' as_user nvidia-smi && prints '^GPU 0: ' as_user nvidia-smi -L
}

# Logs may tell of us, and dpkg keeps old copies of its database.
leftovers() {
	find / /dev /run -xdev \( -path "$TEST_TOP" -o -path "$TEST_TMP" -o -path /home \
		-o -path '/usr/src/linux-headers-*' -o -path '/usr/lib/modules/*/kernel' \) -prune -o \
		\( -name '*tnr[-_]*' -o -iname '*nvidia*' -o -name 'libcuda*' \) -print
	grep -l tnr_vgpu /lib/modules/*/modules.dep
	ldconfig -p | grep -E 'nvidia|cuda'
	grep -s tnr_vgpu /proc/modules
}

leaves_nothing() {
	same '' "$(leftovers | grep -vxFf before)"
}

# The running machine reaches no mirror, so apt's cache is filled beforehand.
step_download() {
	quietly apt-get update && quietly apt-get -y --download-only install ./tnr-vgpu*.deb || exit
}

# The README's commands for a client, with no reboot between them.
step_install() {
	leftovers >before
	check "the packages install" \
		quietly apt-get -y install "linux-headers-$(uname -r)" ./tnr-vgpu*.deb
	check "DKMS builds for the running kernel" has_module_for 6.1
	attach_and_look
}

step_second_kernel() {
	check "a second kernel's headers install" \
		quietly apt-get -y install linux-{image,headers}-6.12-cloud-amd64
	check "DKMS builds for that kernel, which is not running" has_module_for 6.12
}

step_source() {
	quietly apt-get update && quietly apt-get -y install "${BUILD_PACKAGES[@]}" || exit
	leftovers >before
	check "the repository clones" quietly git clone "file://$PWD/repository" /root/tnr_vgpu
	check "make install works" quietly make -C /root/tnr_vgpu -j "$(nproc)" install
	rm -rf /root/tnr_vgpu
	check "DKMS builds for a kernel that is not running" has_module_for 6.1
}

step_attach() {
	check "the module loads at boot" test -d /sys/module/tnr_vgpu
	attach_and_look
}

attach_and_look() {
	check "no unit fails before the machine is attached" same '' "$(systemctl --failed --no-legend)"
	check "attach works" quietly tnr-vgpu attach "$SERVER" --key-file client.key
	check "libs install works" quietly tnr-vgpu libs install
	check "nvidia-smi works for a user" shows_gpu
	check "status shows the server" prints "$SERVER" tnr-vgpu status
	check "doctor finds nothing wrong" quietly tnr-vgpu doctor
	check "units can wait for the GPU" prints '^active' systemctl is-active dev-nvidiactl.device
	check "man has the command's page" quietly man -w tnr-vgpu
}

step_reboot() {
	check "the forwarder starts at boot" prints '^active' systemctl is-active tnr-forwarder
	check "nvidia-smi works after a reboot into $(uname -r)" shows_gpu
}

# Its image has the C library and nothing else.
in_container() {
	as_user podman --cgroup-manager=cgroupfs --events-backend=file run --rm \
		--network=none --cap-drop=all "$@"
}

step_container() {
	local image=/home/user/image
	local gpus=(--device nvidia.com/gpu=all --rootfs "$image")

	step_reboot
	mkdir -p "$image/usr/bin" "$image/etc"
	cp -L --parents /lib64/ld-linux-x86-64.so.2 /bin/ls /sbin/ldconfig \
		/lib/x86_64-linux-gnu/lib{c.so.6,m.so.6,dl.so.2,pthread.so.0,rt.so.1} "$image"
	chown -R user: "$image"

	check "cdi writes a spec" quietly tnr-vgpu cdi --output /etc/cdi/tnr-vgpu.json
	check "nvidia-smi works in a user's container" prints '^GPU 0: ' \
		in_container "${gpus[@]}" nvidia-smi -L
	check "ldconfig lists the libraries there" prints 'libnvidia-ml\.so\.1 .*=> /' \
		in_container "${gpus[@]}" /sbin/ldconfig -p
	rm "$image/sbin/ldconfig"
	check "an image without ldconfig starts too" prints '^GPU 0: ' \
		in_container "${gpus[@]}" nvidia-smi -L
	echo stale >/etc/cdi/tnr-vgpu.json
}

worker_is_confined() {
	local main

	main=$(systemctl show -P MainPID tnr-gpud) &&
		prints '^Uid:\s+[1-9]' cat "/proc/$(cut -d' ' -f1 "/proc/$main/task/$main/children")/status"
}

logs_in() {
	tnr-vgpu invite user | as_user tnr-vgpu login &&
		prints '^GPU 0: ' as_user tnr-vgpu run nvidia-smi -L
}

# Afterwards it has the first driver again.
follows_the_driver() {
	local store=/usr/local/lib/tnr-vgpu/driver version

	mkdir -p /usr/local/nvidia/{bin,lib64}
	cp "$store/current/bin/nvidia-smi" /usr/local/nvidia/bin
	for version in 580.1.2 "$DRIVER"; do
		cp "$store/current/lib/libnvidia-ml.so.1" "/usr/local/nvidia/lib64/libnvidia-ml.so.$version"
		sed -i "s/VERSION=.*/VERSION=$version/" /run/systemd/system/tnr-gpud.service.d/simulator.conf
		systemctl daemon-reload && systemctl restart tnr-gpud &&
			wait_until 300 grep -q "libnvidia-ml.so.$version" /etc/cdi/tnr-vgpu.json || return
	done
	rm -r /usr/local/nvidia
	shows_gpu
}

# The machine becomes its own GPU host, with the simulator under gpud's unit.
try_gpud() {
	local key=/etc/tnr-vgpu/self.key

	quietly dpkg -i tnr-gpud_*.deb && cp tnr-gpud-sim /usr/sbin/tnr-gpud || return
	mkdir /run/systemd/system/tnr-gpud.service.d
	printf '%s\n' '[Service]' "Environment=TNR_SIM_VERSION=$DRIVER" \
		>/run/systemd/system/tnr-gpud.service.d/simulator.conf
	systemctl daemon-reload

	tnr-vgpu keygen "$key"
	printf '%s\n' '[gpud]' 'listen = 127.0.0.1' '[client self]' 'key-file = self.key' \
		>/etc/tnr-vgpu/gpud.conf
	check "gpud starts under its unit" systemctl start tnr-gpud
	check "attach moves to another server" quietly tnr-vgpu attach 127.0.0.1 --key-file "$key"
	check "gpud serves the libraries there" quietly tnr-vgpu libs install
	check "gpud serves nvidia-smi there" shows_gpu
	check "gpud's workers are not root" worker_is_confined
	check "gpud reloads" systemctl reload tnr-gpud
	check "a job outlives an upgrade of both daemons" outlives_upgrades
	check "an invitation lets a user in" logs_in
	check "the service follows a change of driver" follows_the_driver
	check "the installed preload port works" prints '^GPU 0: ' tnr-vgpu run -- nvidia-smi -L
	systemctl stop tnr-gpud
	check "gpud stops cleanly" prints '^success$' systemctl show -P Result tnr-gpud
	rm -r /run/systemd/system/tnr-gpud.service.d
}

# upgrade_restarts UNIT DEB
upgrade_restarts() {
	local before

	before=$(systemctl show -P MainPID "$1") && quietly dpkg -i "$2" &&
		systemctl -q is-active "$1" && [[ $(systemctl show -P MainPID "$1") != "$before" ]]
}

# nvidia-smi keeps the GPU open, and reports each second.
outlives_upgrades() {
	local job seen status

	stdbuf -oL nvidia-smi --query-gpu=uuid,memory.used --format=csv,noheader -l 1 >job.out 2>&1 &
	job=$!
	# The simulator stays in place.
	dpkg-divert --quiet --no-rename --divert /usr/sbin/tnr-gpud.real /usr/sbin/tnr-gpud
	wait_until 60 test -s job.out && upgrade_restarts tnr-gpud tnr-gpud_*.deb &&
		upgrade_restarts tnr-forwarder tnr-vgpu_*.deb && seen=$(wc -l <job.out) &&
		wait_until 60 awk "END { exit NR < $seen + 2 }" job.out && shows_gpu &&
		same '' "$(grep -v '^GPU-.* MiB$' job.out)"
	status=$?
	kill "$job"
	wait "$job"
	rm -f /usr/sbin/tnr-gpud.real
	dpkg-divert --quiet --no-rename --remove /usr/sbin/tnr-gpud
	return "$status"
}

step_purge() {
	step_reboot
	check "the CDI spec is rewritten at boot" wait_until 120 grep -q /dev/nvidia0 /etc/cdi/tnr-vgpu.json
	check "an upgrade restarts the forwarder" upgrade_restarts tnr-forwarder tnr-vgpu_*.deb
	check "the GPU host's package installs" try_gpud
	check "the packages purge" quietly apt-get -y purge tnr-vgpu tnr-vgpu-dkms tnr-gpud
	check "purging leaves nothing behind" leaves_nothing
}

step_uninstall() {
	step_reboot
	git clone -q "file://$PWD/repository" /root/tnr_vgpu
	check "libs remove works" quietly tnr-vgpu libs remove
	check "make uninstall works" quietly make -C /root/tnr_vgpu uninstall
	rm -rf /root/tnr_vgpu /etc/tnr-vgpu
	check "only the settings outlast make uninstall" leaves_nothing
}

"step_$1"
[[ ! -e $TEST_TMP/.failed ]] ||
	note "$(journalctl -b -n 40 -u 'tnr-*' --no-pager 2>&1)"
note finished
