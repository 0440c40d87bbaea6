# shellcheck shell=sh
# The arm64 machine's PID 1 reads this. It does what the tests need of an init system.
mount -t proc proc /proc
mount -t sysfs sys /sys
mount -t cgroup2 cgroup /sys/fs/cgroup
echo +pids >/sys/fs/cgroup/cgroup.subtree_control
mkdir /dev/pts /dev/shm
mount -t devpts devpts /dev/pts
ln -s /proc/self/fd /dev/fd
modprobe overlay

export PATH STEPSHIM_TEST_BIN=/mnt/usr/bin STEPSHIM_TEST_FAULT=/mnt/fault
/mnt/armguest /mnt/init.test "${only-}" || busybox poweroff -f
