// Stepshimctl is the host side of stepshim. Under other names it stands in for
// docker and runc.
//
// Naming memory mappings and watching the CPU quota would cost every call of those time.
//
//go:debug decoratemappings=0
//go:debug updatemaxprocs=0
package main

import (
	"os"
	"path/filepath"

	"stepshim/shim/commands/cli"
	"stepshim/shim/ways/client"
	"stepshim/shim/ways/hostjob"
	"stepshim/shim/ways/oci"
	"stepshim/shim/ways/wrapper"
)

func main() {
	run := cli.Main
	switch name := filepath.Base(os.Args[0]); {
	case name == client.Docker && wrapper.IsInstalled():
		run = wrapper.Client
	case name == client.Docker:
		run = hostjob.Client
	case name == oci.Program:
		run = oci.Main
	}
	os.Exit(run(os.Args[1:]))
}
