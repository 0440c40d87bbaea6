package main

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"syscall"
)

// A machine is a system's image, and a directory for the files of one run.
type machine struct{ name, image, dir string }

// disk takes the machine's writes. payload is a second disk, with what is to be tried.
func (m machine) disk() string    { return m.dir + "/disk" }
func (m machine) payload() string { return m.dir + "/payload" }
func (m machine) console() string { return m.dir + "/console" }

func (m machine) try(ctx context.Context) error {
	trial := m.tryDebian
	if m.name == "arm64" {
		trial = m.tryArm64
	}
	if err := trial(ctx); err != nil {
		return fmt.Errorf("try %s: %w", m.name, err)
	}
	return nil
}

// files holds what goes on the payload.
func (m machine) files() string { return m.dir + "/files" }

// makeDisks runs the commands that fill files, and then makes both disks.
func (m machine) makeDisks(commands ...[]string) error {
	if err := os.MkdirAll(m.files(), 0o755); err != nil {
		return err
	}
	return runEach(append(commands,
		[]string{"/sbin/mkfs.ext4", "-q", "-d", m.files(), m.payload(), "64M"},
		[]string{"qemu-img", "create", "-q", "-f", "qcow2", "-F", "raw", "-b", m.image + "/disk", m.disk()},
	)...)
}

// boot shows what the guest prints, and kills the machine as soon as that is the line last.
func (m machine) boot(ctx context.Context, command []string, last string) error {
	qemu := exec.CommandContext(ctx, command[0], append(command[1:],
		"-smp", "2", "-m", "2G", "-nodefaults", "-no-reboot", "-display", "none", "-kernel", m.image+"/vmlinuz",
		"-drive", "if=virtio,format=raw,readonly=on,file="+m.payload(),
	)...)
	var complaints bytes.Buffer
	qemu.Stderr, qemu.SysProcAttr = &complaints, &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	output, err := qemu.StdoutPipe()
	if err == nil {
		err = qemu.Start()
	}
	if err != nil {
		return err
	}
	for lines := bufio.NewScanner(output); lines.Scan(); {
		line := strings.TrimRight(lines.Text(), "\r")
		if fmt.Printf("%s: %s\n", m.name, line); line == last {
			err = qemu.Process.Kill()
			_ = qemu.Wait() // It can only say that it was killed.
			return err
		}
	}
	err = errors.Join(qemu.Wait(), ctx.Err(), fmt.Errorf("the guest did not get to %q", last))
	if console, _ := os.ReadFile(m.console()); len(console) > 0 {
		fmt.Fprintf(&complaints, "The end of its console:\n%s", console[max(0, len(console)-2000):])
	}
	return fmt.Errorf("%w\n%s", err, &complaints)
}
