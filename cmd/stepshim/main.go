// Stepshim is an init and docker exec wrapper for CI jobs. It resets the umask,
// gives each job its own HOME, and hands the job's outputs back to the runner.
// Package stepshim/shim/job/inside states the contract.
//
// Naming memory mappings and watching the CPU quota would cost every step time.
//
//go:debug decoratemappings=0
//go:debug updatemaxprocs=0
package main

import (
	"errors"
	"fmt"
	"os"

	"stepshim/shim/mechanisms/process"
	"stepshim/shim/mechanisms/report"
	"stepshim/shim/settings"
	"stepshim/shim/version"
	"stepshim/shim/ways/command"
)

func main() {
	s, err := parse()
	if err == nil && s.Mode == settings.Copy {
		if err = copySelf(s.Command[0]); err == nil {
			return
		}
	}
	switch {
	case errors.Is(err, settings.ErrHelp):
		fmt.Print(settings.Usage)
	case errors.Is(err, settings.ErrVersion):
		fmt.Println("stepshim version", version.String())
	case err != nil:
		report.Log{}.Printf("%v", err)
		os.Exit(process.StatusFailed)
	default:
		os.Exit(command.Run(s, os.Environ()))
	}
}

func parse() (*settings.Settings, error) {
	// It would let any caller chown and delete as its owner.
	if os.Getuid() != os.Geteuid() || os.Getgid() != os.Getegid() {
		return nil, errors.New("refusing to run setuid or setgid; clear those bits with chmod ug-s")
	}
	return settings.Parse(os.Args[1:], os.Environ())
}
