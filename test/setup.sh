#!/usr/bin/env bash
# Installs what the named uses need on a Debian machine, and nothing that is already there.
#
#   test/setup.sh [demo|test|bazel|conda|kubernetes|arm64|hosts|lint|release]...      (default: test)
#
# Only bazel, conda, kubernetes, lint and release need conda-forge.
#
# Docker is unpacked into the cache and never installed, so no daemon of the machine's is started,
# upgraded or replaced. The cache lies outside any home because the lab's runner must read it.
set -euo pipefail
umask 022

cache=${STEPSHIM_LAB_CACHE:-/var/cache/stepshim-lab}
mirror=http://deb.debian.org/debian
slim=(--dpkgopt='path-exclude=/usr/share/doc/*' --dpkgopt='path-exclude=/usr/share/locale/*' --dpkgopt='path-exclude=/usr/share/man/*')
lists_fresh=

say() { echo "setup: $*" >&2; }
die() { say "$@"; exit 1; }
as_root() { if ((EUID == 0)); then "$@"; else sudo "$@"; fi; }

# quietly shows a command's output only if it fails.
quietly() {
	local output
	output=$("$@" 2>&1) || die "$*: failed"$'\n'"$output"
}

refresh_lists() {
	[[ $lists_fresh ]] && return
	# An unrelated source may be down. If a needed one is, the install says so.
	as_root apt-get update -qq || true
	lists_fresh=1
}

debian_packages() {
	local name missing=()
	for name; do
		[[ $(dpkg-query -Wf '${db:Status-Status}' "$name" 2>/dev/null) == installed ]] || missing+=("$name")
	done
	((${#missing[@]})) || return 0
	say "installing ${missing[*]}"
	refresh_lists
	quietly as_root env DEBIAN_FRONTEND=noninteractive NEEDRESTART_SUSPEND=1 \
		apt-get install -y --no-install-recommends --no-upgrade --no-remove "${missing[@]}"
}

# product NAME FUNCTION [ARG...] has FUNCTION make $cache/NAME, unless an earlier run finished the same.
product() {
	local path=$cache/$1 stamp=$cache/.done-${1//\//-}
	[[ -e $stamp && -e $path && $(<"$stamp") == "${*:2}" ]] && return
	say "making $path"
	as_root rm -rf "$stamp" "$path"
	as_root mkdir -p "${path%/*}"
	"$2" "$path" "${@:3}"
	as_root tee "$stamp" >/dev/null <<<"${*:2}"
}

# unpack_debs DIR ARG... unpacks what "apt-get ARG..." fetches.
unpack_debs() {
	local deb
	as_root mkdir -p "$1"
	(cd "$1" && quietly as_root apt-get -o "Dir::Cache::Archives=$1" "${@:2}")
	for deb in "$1"/*.deb; do
		as_root dpkg-deb -x "$deb" "$1"
		as_root rm "$deb"
	done
}

unpack_engine() {
	refresh_lists
	# Installing busybox-static would displace the busybox that an initramfs uses.
	unpack_debs "$1" download docker.io containerd runc busybox-static
	as_root ln -sf /usr/bin/tini-static "$1/usr/bin/docker-init"
}

# unpack_newer DIR ARG... is unpack_debs for Debian 13, through package lists that the machine's apt never sees.
unpack_newer() {
	local state apt
	state=$(mktemp -d)
	mkdir -p "$state/lists/partial"
	echo "deb [signed-by=/usr/share/keyrings/debian-archive-keyring.gpg] $mirror trixie main" >"$state/sources.list"
	apt=(-o "Dir::Etc::SourceList=$state/sources.list" -o Dir::Etc::SourceParts=- -o "Dir::State::Lists=$state/lists"
		-o Dir::State::Status=/dev/null -o "Dir::Cache=$state" -o Acquire::Languages=none)
	quietly as_root apt-get "${apt[@]}" update
	unpack_debs "$1" "${apt[@]}" "${@:2}"
	as_root rm -r "$state"
}

unpack_new_engine() {
	unpack_newer "$1" download "${@:2}"
	as_root ln -sf /usr/bin/tini-static "$1/usr/bin/docker-init"
}

unpack_compose() {
	unpack_newer "$1" download docker-compose
	as_root ln -s usr/libexec/docker/cli-plugins "$1/bin"
}

# unpack_node makes the runner's externals. Like the runner's own node, it runs in any image: it brings
# its C library, and finds the modules that Debian keeps outside it through a descriptor.
unpack_node() {
	local node=$1/node20
	unpack_newer "$node" install --download-only --no-install-recommends -y nodejs
	as_root env LC_ALL=C sed -i 's,/usr/share/nodejs/,/proc/self/fd/9///,g' "$node"/usr/lib/*/libnode.so.*
	as_root install -D -m 755 /dev/stdin "$node/bin/node" <<-'END'
		#!/bin/sh
		usr=${0%/bin/node}/usr
		for loader in "$usr"/lib/*/ld-linux*; do
			exec "$loader" --library-path "${loader%/*}" "$usr/bin/node" "$@" 9<"$usr/share/nodejs"
		done
	END
	as_root ln -s node20 "$1/node20_alpine"
}

bootstrap_debian() {
	local file sources=()
	for file in /etc/apt/sources.list /etc/apt/sources.list.d/debian.sources; do
		if grep -qs '^[^#]' "$file"; then sources+=("$file"); fi
	done
	quietly as_root mmdebstrap --variant=apt --format=tar "${slim[@]}" \
		--include=bash,ca-certificates,git,libcap2-bin,openssh-client,procps,tini \
		"$(sed -n 's/^VERSION_CODENAME=//p' /etc/os-release)" "$1" "${sources[@]}"
}

# bootstrap_host DIR SUITE PACKAGE... makes the kernel and the disk of a virtual machine.
bootstrap_host() {
	as_root mkdir "$1"
	quietly as_root mmdebstrap --variant=apt --include="${*:3}" "${slim[@]}" "$2" "$1/root" "deb $mirror $2 main"
	as_root cp -L "$1/root/vmlinuz" "$1/root/initrd.img" "$1"
	quietly as_root mkfs.ext4 -d "$1/root" "$1/disk" 4G
	as_root rm -r --one-file-system "$1/root"
}

# unpack_arm64_host DIR PACKAGE... is bootstrap_host for a processor whose programs cannot run here. The
# packages are only unpacked, so it does the little that the tests need of their scripts.
unpack_arm64_host() {
	local root=$1/root
	as_root mkdir "$1"
	quietly as_root mmdebstrap --variant=extract --architectures=arm64 --include="${*:2}" trixie "$root" "deb $mirror trixie main"
	as_root mv "$root"/boot/vmlinuz-* "$1/vmlinuz"
	quietly as_root depmod -b "$root" "$(ls "$root/lib/modules")"
	as_root cp "$root/usr/share/base-passwd/passwd.master" "$root/etc/passwd"
	as_root ln -s mawk "$root/usr/bin/awk"
	as_root mkdir "$root/mnt"
	quietly as_root mkfs.ext4 -d "$root" "$1/disk" 2G
	as_root rm -r --one-file-system "$root"
}

conda_prefix() {
	local conda
	conda=$(type -P micromamba || type -P mamba || type -P conda) ||
		die "$2 comes from conda-forge: install micromamba, mamba or conda, and put it on PATH"
	quietly as_root "$conda" create -y -p "$1" --override-channels -c conda-forge "${@:2}"
}

# go_program PATH CGO_ENABLED ARG... keeps what "go install ARG..." builds.
go_program() {
	local built
	built=$(mktemp -d)
	quietly env CGO_ENABLED="$2" GOBIN="$built" go install "${@:3}"
	as_root install -m 755 "$built"/* "$1"
	rm -r "$built"
}

# build_bazelisk makes the version that images/bazelisk names.
build_bazelisk() {
	local version
	version=$(sed -n 's/^ARG BAZELISK_VERSION=//p' "${0%/*}/../images/bazelisk/Dockerfile")
	go_program "$1" 0 "github.com/bazelbuild/bazelisk@$version"
}

# build_commit makes both programs as they were at a commit of this repository.
build_commit() {
	local top=${0%/*}/.. built
	git -C "$top" cat-file -e "$2^{commit}" ||
		die "the upgrade tests need commit $2 from this repository's history; in a shallow clone, run: git fetch --unshallow"
	built=$(mktemp -d)
	git -C "$top" archive "$2" | tar -xC "$built"
	quietly env CGO_ENABLED=0 go build -C "$built" -trimpath -buildvcs=false -ldflags '-s -w' -o bin/ ./cmd/...
	as_root install -D -m 755 -t "$1" "$built"/bin/*
	rm -r "$built"
}

setup_demo() {
	debian_packages make tini iptables libdevmapper1.02.1 libseccomp2
	product engine unpack_engine
}

setup_image() {
	setup_demo
	debian_packages mmdebstrap
	product debian.tar bootstrap_debian
}

setup_test() {
	setup_image
	debian_packages ansible-core catatonit crun dumb-init e2fsprogs gcc git libc6-dev libcap2-bin libseccomp-dev musl pkgconf \
		podman procps qemu-user-static strace sudo uidmap
	product runc/bin/runc go_program 1 -tags seccomp github.com/opencontainers/runc@v1.4.1
	product buildkite-agent go_program 0 github.com/buildkite/agent/v3@v3.127.1
	product engine-26 unpack_new_engine docker.io docker-cli containerd
	product docker-compose unpack_compose
	product externals unpack_node
	product released/3040a54 build_commit 3040a541c49bb70ad657b41c9b7d02dff76ef983
	product released/f0ee86d build_commit f0ee86d588d0488ef3b04ca63d0d5f6102aca507
}

setup_bazel() {
	setup_image
	product bazel conda_prefix bazel=7.7.1
	product bazelisk build_bazelisk
}

setup_conda() {
	setup_test
	setup_bazel
	setup_release
	debian_packages ccache gosu
	product act conda_prefix act=0.2.87
	product toolchains conda_prefix python=3.12 pip maven=3.9 openjdk=17 rust make zstd nodejs=20
	product gradle conda_prefix gradle=9.2.1 --no-deps # it runs on the JDK of toolchains
	product compose-5 conda_prefix docker-compose=5.5.1
	product actions-runner conda_prefix actions-runner=2.324.0
}

setup_kubernetes() {
	setup_conda
	debian_packages iproute2 openssl
	product kubernetes conda_prefix kubernetes-server=1.34 kubernetes-node=1.34 kubernetes-client=1.34 etcd
	product cni unpack_newer download containernetworking-plugins
}

setup_arm64() {
	debian_packages e2fsprogs kmod mmdebstrap qemu-system-arm qemu-utils
	product hosts/arm64 unpack_arm64_host base-files base-passwd bash busybox-static coreutils dash grep kmod \
		liblzma5 linux-image-cloud-arm64 mawk mount runc tini util-linux
}

setup_hosts() {
	setup_arm64
	debian_packages qemu-system-x86
	local packages=(apparmor busybox-static dbus dbus-user-session docker.io fuse-overlayfs git iproute2 iptables kmod libpam-systemd
		linux-image-cloud-amd64 procps rootlesskit slirp4netns sudo systemd-sysv udev uidmap)
	product hosts/debian-11 bootstrap_host bullseye "${packages[@]}"
	product hosts/debian-13 bootstrap_host trixie "${packages[@]}" docker-cli
}

setup_lint() {
	debian_packages git shellcheck
	product golangci-lint conda_prefix golangci-lint=2.12.2
}

setup_release() {
	product goreleaser conda_prefix goreleaser=2.11.2
}

for use in "${@:-test}"; do
	declare -F "setup_$use" >/dev/null || die "unknown use $use: want demo, test, bazel, conda, kubernetes, arm64, hosts, lint or release"
	"setup_$use"
done
