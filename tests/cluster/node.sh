# shellcheck shell=bash
# Starts a single-node cluster inside scripts/guest, from what scripts/test-cluster has prepared.

out=$PWD/build/cluster
# Also the address of the `kubernetes` Service, so that pods reach the API server without kube-proxy.
address=10.96.0.1
export KUBECONFIG=/run/kubeconfig
export GOGC=400 # the guest has more memory than time
PATH="$PATH:$PWD/deploy:$WEFT_TOOLS/helm/bin:$WEFT_TOOLS/kubernetes/bin:$WEFT_TOOLS/containerd/usr/bin"

say() {
    echo "[$SECONDS s] $*"
}

# until_true WHAT COMMAND...
until_true() {
    local deadline=$((SECONDS + 900))
    until "${@:2}" >/dev/null 2>&1; do
        [ $SECONDS -lt $deadline ] || { say "gave up waiting until $1" && return 1; }
        sleep 3
    done
    say "$1"
}

# api PATH [CURL_OPTION...]. Under emulation kubectl takes seconds to start.
api() {
    curl --silent --fail --max-time 60 --cacert "$out/node.crt" --cert "$out/node.crt" --key "$out/node.key" \
        "${@:2}" "https://$address$1"
}

# api_shows PATH REGEX
api_shows() {
    api "$1?pretty=false" | grep -E "$2"
}

kubectl() {
    command kubectl --request-timeout=10m "$@"
}

# On a busy machine a component may miss its own deadline and exit. The next start has less left to do.
background() {
    while :; do "$@" || sleep 1; done >>"$out/$1.log" 2>&1 &
}

write_configuration() {
    cat >"$KUBECONFIG" <<END
apiVersion: v1
kind: Config
clusters: [{name: node, cluster: {server: "https://$address", certificate-authority: "$out/node.crt"}}]
users: [{name: node, user: {client-certificate: "$out/node.crt", client-key: "$out/node.key"}}]
contexts: [{name: node, context: {cluster: node, user: node}}]
current-context: node
END
    cat >/run/containerd.toml <<END
version = 2
[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = "localhost/pause:latest"
disable_apparmor = true
cni = { bin_dir = "$WEFT_TOOLS/containerd/usr/lib/cni", conf_dir = "/run/cni.d" }
END
    mkdir /run/cni.d
    cat >/run/cni.d/pods.conflist <<END
{"cniVersion": "1.0.0", "name": "pods", "plugins": [{"type": "bridge", "isDefaultGateway": true,
 "ipam": {"type": "host-local", "subnet": "10.244.0.0/24"}}]}
END
    cat >/run/kubelet.yaml <<END
apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
authentication: {x509: {clientCAFile: "$out/node.crt"}}
authorization: {mode: AlwaysAllow}
makeIPTablesUtilChains: false
localStorageCapacityIsolation: false
runtimeRequestTimeout: 10m
resolvConf: ""
volumePluginDir: /run/volume-plugins
END
}

start_api_server() {
    background kube-apiserver --etcd-servers=http://127.0.0.1:2379 --secure-port=443 --advertise-address=$address \
        --service-cluster-ip-range=10.96.0.0/24 --authorization-mode=RBAC --allow-privileged \
        --tls-cert-file="$out/node.crt" --tls-private-key-file="$out/node.key" --client-ca-file="$out/node.crt" \
        --kubelet-client-certificate="$out/node.crt" --kubelet-client-key="$out/node.key" \
        --kubelet-preferred-address-types=InternalIP --service-account-issuer="https://$address" \
        --service-account-key-file="$out/node.crt" --service-account-signing-key-file="$out/node.key" \
        --enable-priority-and-fairness=false --request-timeout=5m
    until_true "the API server is ready" api /readyz
}

start_cluster() {
    mount --make-rshared /
    ip link add node type dummy
    ip address add $address/32 dev node
    ip link set node up
    write_configuration

    # One thing at a time: on one emulated CPU, components that start together miss their own deadlines.
    background containerd --config /run/containerd.toml
    until_true "containerd is ready" ctr version
    for image in "$out/pause.tar" "$out/cart.tar" build/weft-image.tar; do
        ctr --namespace k8s.io images import "$image" >/dev/null
    done
    background etcd --data-dir /var/lib/etcd
    start_api_server

    local controller=(--kubeconfig="$KUBECONFIG" --leader-elect=false --secure-port=0)
    background kube-controller-manager "${controller[@]}" --root-ca-file="$out/node.crt" \
        --controllers=daemonset,serviceaccount,root-ca-cert-publisher,nodelifecycle --node-monitor-grace-period=30m
    background kube-scheduler "${controller[@]}"
    background kubelet --config=/run/kubelet.yaml --kubeconfig="$KUBECONFIG" --node-ip=$address
    until_true "the node is ready" api_shows /api/v1/nodes/guest KubeletReady
}

save_logs() {
    api /api/v1/pods >"$out/pods.json"
    api /api/v1/events >"$out/events.json"
    cp -r /var/log/pods "$out"
}
