# SPDX-License-Identifier: MIT
# shellcheck shell=bash
# A real cluster of one node, in the folder $CLUSTER. The control plane listens on
# loopback, and the node is a guest: a kubelet takes over the machine that it is on.

. "$TEST_TOP/kubernetes/oci.sh"

TOOLS=$("$TEST_TOP/tests/kubernetes/tools") || exit
PATH=$TOOLS/bin:$PATH
export KUBECONFIG=$CLUSTER/admin.conf KUBECACHEDIR=$CLUSTER/cache
# How the node and its pods reach this machine's loopback.
GATEWAY=10.0.2.2
# Only the chart's resourceName needs it.
GATE=DRAExtendedResource

free_port() {
	python3 -c 'import socket; print(socket.create_server(("127.0.0.1", 0)).getsockname()[1])'
}

# daemon NAME COMMAND...
daemon() {
	"${@:2}" </dev/null >>"$CLUSTER/$1.log" 2>&1 &
	echo $! >"$CLUSTER/$1.pid"
	disown
}

# stop_daemon NAME [SIGNAL]
stop_daemon() {
	local pid

	[[ -e $CLUSTER/$1.pid ]] || return 0
	pid=$(<"$CLUSTER/$1.pid")
	rm "$CLUSTER/$1.pid"
	kill "-${2:-TERM}" "$pid"
	tail -f -s 0.1 --pid "$pid" /dev/null
}

# certify NAME SUBJECT OPENSSL-OPTION...
certify() {
	openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -noenc -days 2 -subj "$2" \
		-keyout "$CLUSTER/$1.key" -out "$CLUSTER/$1.crt" "${@:3}" 2>/dev/null
}

# identity NAME SUBJECT ADDRESS: a certificate, and a kubeconfig for the API server there.
identity() {
	certify "$1" "$2" -CA "$CLUSTER/ca.crt" -CAkey "$CLUSTER/ca.key" \
		-addext basicConstraints=CA:FALSE \
		-addext "subjectAltName=DNS:localhost,IP:127.0.0.1,IP:$GATEWAY,IP:10.96.0.1"
	cat >"$CLUSTER/$1.conf" <<END
apiVersion: v1
kind: Config
clusters: [{name: test, cluster: {server: "https://$3", certificate-authority: ca.crt}}]
users: [{name: test, user: {client-certificate: $1.crt, client-key: $1.key}}]
contexts: [{name: test, context: {cluster: test, user: test}}]
current-context: test
END
	chmod 600 "$CLUSTER/$1.conf"
}

is_ready() {
	kubectl get --raw /readyz &>/dev/null || ! sleep 1
}

start_control_plane() {
	local port client=http://127.0.0.1:$1 peer=http://127.0.0.1:$2

	port=$(<"$CLUSTER/api.port")
	certify ca /CN=ca
	identity admin /CN=admin/O=system:masters "127.0.0.1:$port"
	identity kubelet /CN=system:node:localhost/O=system:nodes "$GATEWAY:$port"

	daemon etcd etcd --data-dir "$CLUSTER/etcd" --unsafe-no-fsync \
		--listen-client-urls "$client" --advertise-client-urls "$client" \
		--listen-peer-urls "$peer" --initial-advertise-peer-urls "$peer" \
		--initial-cluster "default=$peer"
	daemon apiserver kube-apiserver --etcd-servers "$client" --feature-gates "$GATE=true" \
		--bind-address 127.0.0.1 --secure-port "$port" --advertise-address "$GATEWAY" \
		--endpoint-reconciler-type none --service-cluster-ip-range 10.96.0.0/24 \
		--authorization-mode Node,RBAC --client-ca-file "$CLUSTER/ca.crt" \
		--enable-admission-plugins NodeRestriction,OwnerReferencesPermissionEnforcement \
		--tls-cert-file "$CLUSTER/admin.crt" --tls-private-key-file "$CLUSTER/admin.key" \
		--kubelet-client-certificate "$CLUSTER/admin.crt" --kubelet-client-key "$CLUSTER/admin.key" \
		--kubelet-preferred-address-types Hostname \
		--service-account-issuer https://localhost --service-account-key-file "$CLUSTER/ca.crt" \
		--service-account-signing-key-file "$CLUSTER/ca.key"
	wait_until 90 is_ready || return
	daemon scheduler kube-scheduler --kubeconfig "$KUBECONFIG" --secure-port 0 \
		--leader-elect=false --feature-gates "$GATE=true"
	# An emulated node is slow to boot.
	daemon manager kube-controller-manager --kubeconfig "$KUBECONFIG" --secure-port 0 \
		--leader-elect=false --root-ca-file "$CLUSTER/ca.crt" --node-monitor-grace-period 20m \
		--feature-gates "$GATE=true"
}

# The stock image is Debian 13 as it comes, whose glibc is not the driver's own.
make_images() {
	local images=$CLUSTER/images stock

	stock=$("$TEST_TOP/scripts/debian-root" trixie) || return
	mkdir -p "$images" "$CLUSTER"/{pause,empty}
	cp /bin/busybox "$CLUSTER/pause/"
	tar -C "$CLUSTER/empty" -cf "$CLUSTER/empty.tar" .
	cp "$1" "$images/tnr-vgpu-dra.tar" &&
		oci_pack "$images/debian.tar" 13 "$stock/root.tar" "$CLUSTER/empty" \
			--config.env PATH=/usr/sbin:/usr/bin &&
		oci_pack "$images/pause.tar" 1 "$CLUSTER/empty.tar" "$CLUSTER/pause" --config.user 65535 \
			--config.entrypoint={/busybox,sh,-c,'trap exit TERM; /busybox sleep 1d & wait'}
}

configure_node() {
	truncate -s 4G "$CLUSTER/disk"
	PATH=$PATH:/usr/sbin mkfs.ext4 -q "$CLUSTER/disk"
	cat >"$CLUSTER/kubelet.yaml" <<END
apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
port: $(<"$CLUSTER/kubelet.port")
authentication: {x509: {clientCAFile: $CLUSTER/ca.crt}}
tlsCertFile: $CLUSTER/kubelet.crt
tlsPrivateKeyFile: $CLUSTER/kubelet.key
featureGates: {$GATE: true}
cgroupDriver: cgroupfs
failSwapOn: false
makeIPTablesUtilChains: false
localStorageCapacityIsolation: false
evictionHard: {memory.available: 100Mi}
resolvConf: ""
runtimeRequestTimeout: 10m
# A pod whose claim was refused is tried again after this.
syncFrequency: 15s
END
}

start_node() {
	daemon node "$TEST_TOP/scripts/in-guest" --no-attach --timeout 7200 --memory 4G \
		--disk "$CLUSTER/disk" --forward "$(<"$CLUSTER/kubelet.port")" -- \
		"$TEST_TOP/tests/kubernetes/node" "$TOOLS" "$CLUSTER" "$(<"$CLUSTER/api.port")"
}

# start_cluster DRIVER-IMAGE
start_cluster() {
	free_port >"$CLUSTER/api.port"
	free_port >"$CLUSTER/kubelet.port"
	make_images "$1" && configure_node && start_control_plane "$(free_port)" "$(free_port)" &&
		start_node
}

stop_cluster() {
	local name

	stop_daemon node
	for name in manager scheduler apiserver etcd; do
		stop_daemon "$name" KILL
	done
}
