#!/usr/bin/env bash
# node.sh DIR CGROUP CNI runs a Kubernetes node and its API server, which keep all their files in DIR.
# It needs the shield, and mount and UTS namespaces of its own. Pods must name the node, "lab".
set -euo pipefail
dir=$1 cgroup=$2 cni=$3
cd "$dir"

# The kubelet takes the top of each hierarchy for its own, so it must see only a part.
if [[ ! ${IN_OWN_CGROUP-} ]]; then
	while read -r top; do
		for part in "$top${cgroup%/*}" "$top$cgroup"; do
			mkdir -p "$part"
			if [[ $top == */cpuset ]]; then
				cp "$top/cpuset.cpus" "$top/cpuset.mems" "$part"
			fi
		done
		echo $$ >"$top$cgroup/cgroup.procs"
	done < <(findmnt -rn -t cgroup,cgroup2 -o TARGET)
	IN_OWN_CGROUP=1 exec unshare --cgroup "$0" "$@"
fi
hierarchies=$(findmnt -rn -t cgroup,cgroup2 -o FSTYPE,TARGET,FS-OPTIONS)
mount -t sysfs none /sys
mount -t tmpfs none /sys/fs/cgroup
while read -r type top options; do
	mkdir -p "$top"
	mount -t "$type" -o "$options" none "$top"
done <<<"$hierarchies"

for path in /var/lib /var/log /opt; do
	mkdir -p "private$path"
	mount --bind "private$path" "$path"
done
# The kubelet wants these settings of the whole machine's. It gets files that have them.
for setting in vm/overcommit_memory:1 kernel/panic:10 kernel/panic_on_oops:1; do
	value=$(mktemp -p .)
	echo "${setting#*:}" >"$value"
	mount --bind "$value" "/proc/sys/${setting%:*}"
done
mount --make-rshared /
hostname lab
address=10.200.0.1
ip address add "$address/32" dev lo

openssl req -x509 -newkey rsa:2048 -nodes -keyout key -out certificate -subj /CN=lab -addext "subjectAltName=IP:$address" 2>/dev/null
token=$(openssl rand -hex 12)
echo "$token,lab,lab,system:masters" >tokens
kubectl config set-cluster lab --server "https://$address:6443" --certificate-authority "$dir/certificate"
kubectl config set-credentials lab --token "$token"
kubectl config set-context lab --cluster lab --user lab
kubectl config use-context lab

mkdir networks
echo '{"cniVersion": "1.0.0", "name": "pods", "plugins": [{"type": "ptp", "ipam": {"type": "host-local", "subnet": "10.201.0.0/24"}}]}' >networks/pods.conflist
cat >containerd.toml <<END
version = 2
[plugins."io.containerd.grpc.v1.cri"]
  sandbox_image = "pause"
  restrict_oom_score_adj = true
[plugins."io.containerd.grpc.v1.cri".cni]
  bin_dir = "$cni"
  conf_dir = "$dir/networks"
END
cat >kubelet.yaml <<END
apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
address: $address
authentication: {anonymous: {enabled: true}, webhook: {enabled: false}}
authorization: {mode: AlwaysAllow}
cgroupDriver: cgroupfs
evictionHard: {memory.available: 1Mi}
failCgroupV1: false
failSwapOn: false
imageGCHighThresholdPercent: 100
makeIPTablesUtilChains: false
oomScoreAdj: 0
protectKernelDefaults: true
resolvConf: ""
volumePluginDir: $dir/plugins
END

etcd --unsafe-no-fsync --data-dir etcd &>etcd.log &
containerd --config containerd.toml &>containerd.log &
kube-apiserver --etcd-servers http://127.0.0.1:2379 --bind-address "$address" --advertise-address "$address" \
	--tls-cert-file certificate --tls-private-key-file key --token-auth-file tokens \
	--service-account-issuer lab --service-account-key-file key --service-account-signing-key-file key \
	--disable-admission-plugins ServiceAccount --service-cluster-ip-range 10.202.0.0/24 --allow-privileged \
	--kubelet-preferred-address-types InternalIP &>apiserver.log &
kubelet --config kubelet.yaml --kubeconfig "$KUBECONFIG" --node-ip "$address" &>kubelet.log &

# Nothing announces that the API server has begun to listen.
until kubectl get node lab &>/dev/null; do sleep 0.5; done
kubectl wait --for condition=Ready node/lab --timeout 2m
echo "the node is up"
wait -n
