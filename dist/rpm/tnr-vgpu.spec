# SPDX-License-Identifier: MIT
# Packs the trees that dist/pack/system.sh has staged in _topdir. It is built on
# Debian, and so uses no macro of a distribution's.
%global __os_install_post %{nil}
%global __provides_exclude_from ^/usr/lib/tnr-vgpu/
%global _build_id_links none
%global _buildhost localhost
%global _binary_payload w6.xzdio
%global clamp_mtime_to_source_date_epoch 1
%global use_source_date_epoch_as_buildtime 1

# $1 is the number of versions that stay. Both daemons keep their jobs over a restart.
%define stop_on_erase() \
if [ "$1" = 0 ] && command -v systemctl >/dev/null; then \
	systemctl --quiet disable %1 || : \
	[ ! -d /run/systemd/system ] || systemctl stop %1 || : \
fi
%define restart_on_upgrade() \
if [ -d /run/systemd/system ]; then \
	systemctl daemon-reload || : \
	[ "$1" = 0 ] || systemctl try-restart %1 || : \
fi

Name: tnr-vgpu
Version: %{tnr_version}
Release: 1
Summary: Use the NVIDIA GPUs of another host over TCP
License: MIT

%description
tnr_vgpu stands in for NVIDIA's kernel driver on a machine without a GPU, and
carries its calls to a host that has one. CUDA programs run unchanged.

This package has the tnr-vgpu command, the forwarder that serves the kernel
module, and the library with which "tnr-vgpu run" does without the module.

%package dkms
Summary: Use the NVIDIA GPUs of another host over TCP (kernel module)
License: GPL-2.0-only OR MIT
BuildArch: noarch
Requires: tnr-vgpu >= %{version}, dkms
Conflicts: kmod-nvidia-latest-dkms, kmod-nvidia-open-dkms

%description dkms
The sources of the module tnr_vgpu, which DKMS builds for each kernel that has its
kernel-devel installed. It does not belong on the GPU host.

%package -n tnr-gpud
Summary: Serve this host's NVIDIA GPUs over TCP
Recommends: tnr-vgpu

%description -n tnr-gpud
The daemon of tnr_vgpu for the GPU host. It needs NVIDIA's own driver.

%install
for part in client dkms gpud; do
	cp -a "%{_topdir}/$part/." "%{buildroot}"
	(cd "%{_topdir}/$part" && find usr -type f -printf '/%%p\n' \
		-o -type d -path '*/tnr-*' -printf '%%%%dir /%%p\n') |
		sed -E 's,^/usr/share/(doc|man)/,%%doc &,' >"$part.files"
done
mkdir -p "%{buildroot}/etc/tnr-vgpu"

%preun
%stop_on_erase tnr-forwarder.service
if [ "$1" = 0 ]; then
	tnr-vgpu libs remove >/dev/null || :
	rm -f /etc/cdi/tnr-vgpu.json
fi

%postun
%restart_on_upgrade tnr-forwarder.service

%preun -n tnr-gpud
%stop_on_erase tnr-gpud.service

%postun -n tnr-gpud
%restart_on_upgrade tnr-gpud.service

# After the old version's preun, which may have had the same number.
%posttrans dkms
/usr/libexec/tnr-vgpu-dkms-register add %{version} /usr/src/tnr-vgpu-%{version}

%preun dkms
/usr/libexec/tnr-vgpu-dkms-register remove %{version} /usr/src/tnr-vgpu-%{version} || :

%files -f client.files
%dir /etc/tnr-vgpu

%files dkms -f dkms.files

%files -n tnr-gpud -f gpud.files
%dir /etc/tnr-vgpu
