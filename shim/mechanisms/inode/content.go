package inode

import (
	"errors"
	"slices"

	"golang.org/x/sys/unix"
)

// MaxRead bounds the files that the shim reads whole, such as passwd.
const MaxRead = 32 << 20

// ReadFile is os.ReadFile for a file that a job controls: it stops at [MaxRead]
// bytes, and does not wait on a FIFO. It also spares each step the 0.1 ms that
// package os takes to set up its poller.
func ReadFile(path string) ([]byte, error) {
	fd, err := openat(unix.AT_FDCWD, path, unix.O_RDONLY|unix.O_NONBLOCK, 0)
	if err != nil {
		return nil, PathError("open", path, err)
	}
	defer unix.Close(fd)
	data, err := ReadAll(fd)
	return data, PathError("read", path, err)
}

// ReadAll reads fd to its end. Past [MaxRead] bytes it fails with EFBIG.
func ReadAll(fd int) ([]byte, error) {
	var data []byte
	for len(data) <= MaxRead {
		if len(data) == cap(data) {
			data = slices.Grow(data, 1024)
		}
		n, err := unix.Read(fd, data[len(data):cap(data)])
		if errors.Is(err, unix.EINTR) {
			continue
		}
		if n <= 0 {
			return data, err
		}
		data = data[:len(data)+n]
	}
	return nil, unix.EFBIG
}

// WriteAll writes all of data to fd.
func WriteAll(fd int, data []byte) error {
	for len(data) > 0 {
		n, err := unix.Write(fd, data)
		if err != nil && !errors.Is(err, unix.EINTR) {
			return err
		}
		data = data[max(n, 0):]
	}
	return nil
}

// ReadFile returns the content of the file name in d.
func (d Dir) ReadFile(name string) ([]byte, error) {
	fd, err := d.OpenFile(name, unix.O_RDONLY, 0)
	if err != nil {
		return nil, err
	}
	defer unix.Close(fd)
	data, err := ReadAll(fd)
	return data, PathError("read", d.Join(name), err)
}

// Create writes a new file with exactly the given mode and owner. If name
// exists it fails; on any other failure it leaves no file.
func (d Dir) Create(name string, data []byte, mode uint32, owner Owner) error {
	fd, err := d.OpenFile(name, unix.O_WRONLY|unix.O_CREAT|unix.O_EXCL, mode)
	if err != nil {
		return err
	}
	f := File{FD: fd}
	defer f.Close()
	err = WriteAll(fd, data)
	if err == nil {
		err = f.Set(mode, owner)
	}
	if err != nil {
		_ = unix.Unlinkat(d.FD, name, 0)
	}
	return PathError("write", d.Join(name), err)
}

// Replace gives the file name in d new content, and d's owner. Readers see the old
// file or the new one, also after a power cut. Callers must not race each other.
func (d Dir) Replace(name string, data []byte, mode uint32) error {
	draft := name + ".new"
	_ = unix.Unlinkat(d.FD, draft, 0) // A writer that was killed may have left one.
	if err := d.Create(draft, data, mode, d.Owner); err != nil {
		return err
	}
	if fd, err := d.OpenFile(draft, unix.O_RDONLY, 0); err == nil {
		_ = unix.Fsync(fd) // Some filesystems cannot.
		_ = unix.Close(fd)
	}
	return PathError("replace", d.Join(name), unix.Renameat(d.FD, draft, d.FD, name))
}

// Set gives f a mode and an owner, and leaves alone whichever is right.
func (f *File) Set(mode uint32, owner Owner) error {
	err := f.Refresh()
	if err == nil && f.Perm() != mode {
		err = f.Chmod(mode)
	}
	if err == nil && f.Owner != owner {
		err = f.Chown(owner)
	}
	return err
}
