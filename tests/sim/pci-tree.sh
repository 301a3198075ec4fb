# SPDX-License-Identifier: MIT
# shellcheck shell=bash
# Makes sys/ in the working folder, for TNR_SIM_SYSFS and the GPUs 0 to 3.

# device PLACE CLASS NUMA_NODE SPEED WIDTH [FIRST_BUS LAST_BUS]
device() {
	local folder=sys/devices/$1

	mkdir -p "$folder" sys/bus/pci/devices
	ln -s "../../../devices/$1" sys/bus/pci/devices/
	echo "$2" >"$folder/class"
	echo 0x10de >"$folder/vendor"
	echo 0x2330 >"$folder/device"
	echo "$3" >"$folder/numa_node"
	echo "$4 GT/s PCIe" >"$folder/max_link_speed"
	echo "$5" >"$folder/max_link_width"
	echo $((${6-0})) >"$folder/secondary_bus_number"
	echo $((${7-0})) >"$folder/subordinate_bus_number"
}

# Two GPUs share a switch. The third has a slow port, and the last, another CPU.
GPU=0x030200 BRIDGE=0x060400
port=pci0000:30/0000:30:01.0 switch=pci0000:30/0000:30:01.0/0000:3e:00.0
device $port $BRIDGE 0 16.0 16 0x3e 0x41
device $switch $BRIDGE 0 32.0 16 0x3f 0x41
device $switch/0000:3f:00.0 $BRIDGE 0 32.0 16 0x40 0x40
device $switch/0000:3f:00.0/0000:40:00.0 $GPU 0 32.0 16
device $switch/0000:3f:01.0 $BRIDGE 0 32.0 16 0x41 0x41
device $switch/0000:3f:01.0/0000:41:00.0 $GPU 0 32.0 16
device pci0000:30/0000:30:02.0 $BRIDGE 0 8.0 4 0x42 0x42
device pci0000:30/0000:30:02.0/0000:42:00.0 $GPU 0 32.0 16
device pci0000:43/0000:43:00.0 $GPU 1 32.0 16
