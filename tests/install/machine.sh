# SPDX-License-Identifier: MIT
# shellcheck shell=bash
# A throwaway copy of ./image, which a test enters by chroot, as an image build
# does, or boots. Either way it runs one step of ./steps.sh there.

DISK=$TEST_TMP/disk.img
ROOT=$TEST_TMP/root
# Outside the folders in which the tests look for what was left behind.
KIT=/srv/check
BOOT_SECONDS=3600
# Each would only cost emulated time.
MASKED=(getty.target e2scrub_reap.service podman.{service,socket}
	podman-auto-update.{service,timer} podman-restart.service)

# on_disk COMMAND...: the disk is mounted on $ROOT, for COMMAND alone.
on_disk() {
	# shellcheck disable=SC2016 # The inner shell expands these.
	unshare --mount --pid --fork sh -ec 'mount -o loop "$0" "$1"; root=$1; shift
		mount -t proc proc "$root/proc"; mount --rbind /dev "$root/dev"
		exec "$@"' "$DISK" "$ROOT" "$@"
}

# Starts the GPU host: a simulator that knows $TEST_TMP/client.key, and has
# Debian's nvidia-smi to hand out.
machine_serve() {
	local tools

	tools=$("$TEST_TOP/scripts/nvidia-tools") &&
		"$TNR_BIN/tnr-vgpu" keygen "$TEST_TMP/client.key" || return
	DRIVER=$(<"$tools/version")
	printf '%s\n' '[client guest]' 'key-file = client.key' >"$TEST_TMP/gpud.conf"
	GPUD_CONFIG=$TEST_TMP/gpud.conf TNR_SIM_VERSION=$DRIVER PATH=$tools/bin:$PATH \
		LD_LIBRARY_PATH=$tools/lib sim_start
}

# machine_copy FILE...: put them in $KIT.
machine_copy() {
	on_disk cp -r --preserve=mode -t "$ROOT$KIT" "$@"
}

machine_create() {
	local image

	image=$("$TEST_TOP/tests/install/image") || return
	mkdir "$ROOT"
	cp --sparse=always "$image/disk.img" "$DISK" &&
		on_disk mkdir "$ROOT$KIT" &&
		on_disk env -C "$TEST_TOP" cp --parents tests/lib.sh scripts/lib/gpud.sh \
			tests/install/steps.sh "$ROOT$KIT" &&
		on_disk cp "$TEST_TOP/tests/install/step.service" "$ROOT/etc/systemd/system" &&
		on_disk systemctl -q --root="$ROOT" enable step.service
}

# machine_enter STEP
machine_enter() {
	on_disk chroot "$ROOT" env -i PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin \
		HOME=/root "$KIT/tests/install/steps.sh" "$1"
}

# machine_boot 6.1|6.12 STEP
# One emulated CPU is slow, but cannot trip over the kernel patching its own text.
# The default chipset routes interrupts by an ACPI loop that a busy host times out.
machine_boot() {
	local kernel results=$TEST_TMP/results
	local parameters=(root=/dev/vda rw console=ttyS0 quiet panic=-1 panic_on_warn=1
		oops=panic mitigations=off no_timer_check tsc=reliable cryptomgr.notests
		systemd.default_timeout_start_sec=600 "systemd.setenv=STEP=$2"
		"systemd.setenv=SERVER=10.0.2.2:$SIM_PORT" "systemd.setenv=DRIVER=$DRIVER"
		"${MASKED[@]/#/systemd.mask=}")

	on_disk cp -r "$ROOT/boot" "$TEST_TMP" || return
	kernel=$(printf '%s\n' "$TEST_TMP/boot/vmlinuz-$1".* | sort -V | tail -n 1)
	timeout --foreground "$BOOT_SECONDS" qemu-system-x86_64 -machine q35 -accel tcg \
		-cpu max,la57=off -m 2G -nodefaults -no-user-config -display none -no-reboot \
		-kernel "$kernel" -initrd "${kernel/vmlinuz/initrd.img}" \
		-append "${parameters[*]}" \
		-serial "file:$TEST_TMP/console" -serial stdio \
		-drive "file=$DISK,format=raw,if=virtio,cache=unsafe" \
		-netdev user,id=net,ipv6=off -device virtio-net-pci,netdev=net,romfile= \
		</dev/null | sed -u 's/\r$//' | tee "$results"

	if ! grep -qx '# finished' "$results"; then
		note "$(tail -n 50 "$TEST_TMP/console")"
		return 1
	fi
	! grep -q '^not ok' "$results"
}
