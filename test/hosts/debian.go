package main

import (
	"context"
	"strings"

	"stepshim/test/hosts/cues"
)

func (m machine) tryDebian(ctx context.Context) error {
	deb, err := findPackage("amd64")
	if err == nil {
		err = m.makeDisks(
			goFor("amd64", "build", "-o", m.files()+"/guest", "./test/hosts/guest"),
			[]string{"cp", deb, m.files() + "/stepshim.deb"},
		)
	}
	if err == nil {
		err = m.boot(ctx, m.debianCommand(cues.FirstBoot), cues.CutThePower)
	}
	if err == nil {
		err = m.boot(ctx, m.debianCommand(cues.SecondBoot), cues.Passed)
	}
	return err
}

func (m machine) debianCommand(phase string) []string {
	kernelArgs := []string{
		"root=/dev/vda rw console=ttyS0 panic=-1 mitigations=off quiet systemd.unit=multi-user.target systemd.wants=kernel-command-line.service",
		cues.KernelMark,
		`systemd.run="/bin/sh -c 'mount -r /dev/vdb /mnt && exec /mnt/guest ` + phase + " " + *from + ` >/dev/ttyS1 2>&1'"`,
		"systemd.run_failure_action=poweroff-force",
	}
	return []string{
		"qemu-system-x86_64", "-machine", "q35,accel=tcg",
		"-device", "virtio-rng-pci", "-serial", "file:" + m.console(), "-serial", "stdio",
		"-drive", "if=virtio,format=qcow2,file=" + m.disk(),
		"-initrd", m.image + "/initrd.img", "-append", strings.Join(kernelArgs, " "),
	}
}
