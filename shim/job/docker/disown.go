package docker

import (
	"fmt"
	"io"
	"os"
	"os/exec"
	"strconv"

	"golang.org/x/sys/unix"

	"stepshim/shim/mechanisms/inode"
	"stepshim/shim/mechanisms/process"
)

// DisownCommand is the hidden subcommand that calls [ServeDisown].
const DisownCommand = "disown"

// Disown is [process.Detach] for a process that must not descend from this one, so that a kill of the
// whole tree spares it. A child that exits at once starts it.
func Disown(held int, args ...string) (int, error) {
	input, err := unix.FcntlInt(uintptr(held), unix.F_DUPFD_CLOEXEC, 0)
	if err != nil {
		return 0, err
	}
	file := os.NewFile(uintptr(input), "held")
	defer file.Close()
	child := &exec.Cmd{Path: "/proc/self/exe", Args: append([]string{args[0], DisownCommand}, args...), Env: []string{}, Stdin: file}
	pid, err := child.Output()
	if err != nil {
		return 0, inode.PathError("run", child.Path, err)
	}
	return strconv.Atoi(string(pid))
}

// ServeDisown is that child.
func ServeDisown(args []string, out io.Writer) error {
	pid, err := process.Detach(unix.Stdin, args...)
	if err == nil {
		_, err = fmt.Fprint(out, pid)
	}
	return err
}
