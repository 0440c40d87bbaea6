package wrapper

import (
	"os"
	"os/signal"
	"syscall"

	"stepshim/shim/mechanisms/process"
)

// lifelineFlag tells the shim that its standard input is [wrapper.callWithLifeline]'s.
const lifelineFlag = "--lifeline"

// callWithLifeline runs the real client, and sends each request to end through its standard input,
// which the runner never uses. The runner signals only this process, and the client would just exit.
func (w *wrapper) callWithLifeline(args []string) int {
	input, lifeline, err := os.Pipe()
	if err != nil {
		w.log.Printf("create a pipe: %v", err)
		return process.StatusFailed
	}
	defer lifeline.Close()
	defer input.Close()
	signals := make(chan os.Signal, 4)
	signal.Notify(signals, syscall.SIGINT, syscall.SIGTERM, syscall.SIGHUP)
	go func() {
		for sig := range signals {
			if number, ok := sig.(syscall.Signal); ok {
				_, _ = lifeline.Write([]byte{byte(number)}) // our exit would say the same
			}
		}
	}()
	return w.real.Call(args, input, os.Stdout)
}
