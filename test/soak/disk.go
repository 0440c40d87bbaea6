package main

import (
	"errors"
	"fmt"
	"os"
	"os/exec"

	"golang.org/x/sys/unix"

	"stepshim/test/lab"
)

// moveToOwnDisk puts a runner's directory on a small ext4, so that it can be filled.
func moveToOwnDisk(t lab.T, dir string) {
	_ = unix.Unmount(dir+"/externals", unix.MNT_DETACH) // no job here needs node, which may not be there
	image := lab.Dir(t, 0) + "/disk"
	owner := fmt.Sprintf("root_owner=%d:%[1]d", lab.UID)
	lab.Start(t, exec.Command("mkfs.ext4", "-q", "-m0", "-b1024", "-I256", "-N6000", "-E", owner, "-d", dir, image, "64M")).Must()
	lab.Start(t, exec.Command("mount", "-o", "loop,nobarrier", image, dir)).Must()
}

// fillBlocks takes every free block of the filesystem of dir, with a file in dir.
func fillBlocks(dir string) error {
	file, err := os.OpenFile(dir+"/blocks", os.O_WRONLY|os.O_CREATE, 0o600)
	if err != nil {
		return err
	}
	defer file.Close()
	var end int64
	for size := int64(1 << 20); size >= 1024; size /= 4 {
		for err = nil; err == nil; {
			if err = unix.Fallocate(int(file.Fd()), 0, end, size); err == nil {
				end += size
			}
		}
	}
	return err
}

// fillInodes takes every free inode.
func fillInodes(dir string) (err error) {
	for i := 0; err == nil || errors.Is(err, unix.EEXIST); i++ {
		err = unix.Mknod(fmt.Sprint(dir, "/", i), unix.S_IFREG, 0)
	}
	return err
}

// fill runs a filler on the runner's disk. The ballast stays until the job has ended.
func (j *job) fill(filler func(dir string) error) bool {
	j.disk.Lock()
	defer j.disk.Unlock()
	j.filler = filler
	err := os.MkdirAll(j.ballast(), 0o700)
	if err == nil {
		err = filler(j.ballast())
	}
	if !errors.Is(err, unix.ENOSPC) {
		j.t.Fatalf("fill %s: %v", j.ballast(), err)
	}
	return true
}

func (j *job) ballast() string { return j.Dir + "/ballast" }

// withRoom lets the runner write a step's files. Without room it would not run the step at all.
func (j *job) withRoom(start func()) {
	j.disk.Lock()
	must(j.t, os.RemoveAll(j.ballast()))
	start()
	filler := j.filler
	j.disk.Unlock()
	if filler != nil {
		j.fill(filler)
	}
}
