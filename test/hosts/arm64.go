package main

import (
	"context"

	"stepshim/test/hosts/cues"
)

func (m machine) tryArm64(ctx context.Context) error {
	deb, err := findPackage("arm64")
	if err == nil {
		err = m.makeDisks(
			[]string{"dpkg-deb", "-x", deb, m.files()},
			goFor("arm64", "build", "-trimpath", "-o", m.files(), "./test/hosts/armguest", "./test/init/testdata/fault"),
			goFor("arm64", "test", "-c", "-trimpath", "-vet=off", "-o", m.files(), "./test/init"),
			[]string{"cp", "test/hosts/armguest/boot.sh", m.files()},
		)
	}
	if err != nil {
		return err
	}
	return m.boot(ctx, m.arm64Command(), cues.Passed)
}

// arm64Command needs no initrd, since the kernel has the driver for NVMe built in.
func (m machine) arm64Command() []string {
	kernelArgs := "root=/dev/nvme0n1 rootwait rw console=ttyAMA0 panic=-1 mitigations=off quiet only=" + *only // PID 1 gets that as a variable.
	const script = "mount -t devtmpfs dev /dev; modprobe virtio_blk; mount -r /dev/vda /mnt; . /mnt/boot.sh"
	return []string{
		"qemu-system-aarch64", "-machine", "virt,accel=tcg", "-cpu", "cortex-a72", "-serial", "stdio",
		"-drive", "if=none,id=root,format=qcow2,file=" + m.disk(), "-device", "nvme,drive=root,serial=root",
		"-append", kernelArgs + ` init=/bin/sh -- -ec "` + script + `"`,
	}
}
