package main

import (
	"encoding/json"
	"fmt"
	"net"
	"os"
	"os/signal"
	"syscall"

	"stepshim/test/lab"
)

// The service is set up as GitHub's svc.sh does it, but starts as root, which the lab needs. Its worker,
// and so all that stepshim does, runs as the runner's user.
const (
	serviceUnit = `[Service]
ExecStart=/mnt/guest %s
KillMode=process
KillSignal=SIGTERM
TimeoutStopSec=5min
`
	socketUnit = `[Socket]
ListenStream=/run/%s.sock
[Install]
WantedBy=sockets.target
`
)

// A request is a job for the service. With Hang, the reply comes once the last step has printed
// "ready", and the job lasts until the service is stopped.
type request struct {
	Engine  string
	Options lab.JobOptions
	Steps   []lab.Step
	Hang    bool
}

type reply struct {
	Failed bool
	Log    string
}

// serve is the service of the runner name. It takes one job at a time from its socket.
func serve(t lab.T, name string) {
	stop := make(chan os.Signal, 1)
	signal.Notify(stop, syscall.SIGTERM)
	const firstPassed = 3
	socket := os.NewFile(firstPassed, "socket")
	listener, err := net.FileListener(socket)
	lab.Check(t, err)
	socket.Close()
	clients := make(chan net.Conn)
	go func() {
		for client, err := listener.Accept(); err == nil; client, err = listener.Accept() {
			clients <- client
		}
	}()
	for hanging := (*lab.Job)(nil); ; {
		select {
		case client := <-clients:
			hanging = serveJob(t, name, client)
		case <-stop:
			if hanging != nil {
				hanging.Interrupt()
			}
			os.Exit(0) // The lab's own clean-up would kill what the runner leaves.
		}
	}
}

func serveJob(t lab.T, name string, client net.Conn) (hanging *lab.Job) {
	defer client.Close()
	var job request
	lab.Check(t, json.NewDecoder(client).Decode(&job))
	j, err := lab.KeptRunner(t, lab.MachinesEngine(t, job.Engine), home+"/"+name).TryJob(job.Options)
	answer := reply{Failed: err != nil}
	for i := 0; i < len(job.Steps) && !answer.Failed; i++ {
		step := j.Start(job.Steps[i])
		if job.Hang && i == len(job.Steps)-1 {
			step.WaitLine("ready")
			hanging = j
			break
		}
		result := step.Wait()
		answer.Failed, answer.Log = result.Status != 0, answer.Log+result.Stdout+result.Stderr
	}
	if hanging == nil {
		answer.Failed = j.EndWithoutWaiting() != nil || answer.Failed
	}
	answer.Log += j.Log()
	lab.Check(t, json.NewEncoder(client).Encode(answer))
	return hanging
}

// A runner is the other end of such a service.
type runner struct {
	guest
	*lab.Runner
	name string
}

// runner returns the runner name, and sets it up at the first call.
func (g guest) runner(name string) runner {
	unit := "/etc/systemd/system/" + name
	if _, err := os.Stat(unit + ".service"); err != nil {
		lab.WriteFile(g, 0, unit+".service", fmt.Sprintf(serviceUnit, name), 0o644)
		lab.WriteFile(g, 0, unit+".socket", fmt.Sprintf(socketUnit, name), 0o644)
		g.sh("systemctl enable --now " + name + ".socket")
	}
	return runner{g, lab.KeptRunner(g, g.engine, home+"/"+name), name}
}

func (r runner) submit(job request) (answer reply) {
	job.Engine = r.engine.Socket
	service, err := net.Dial("unix", "/run/"+r.name+".sock")
	r.check(err)
	defer service.Close()
	r.check(json.NewEncoder(service).Encode(job))
	if err := json.NewDecoder(service).Decode(&answer); err != nil {
		r.Fatalf("run a job on %s: %v\n%s", r.name, err, r.sh("journalctl -n 30 -u "+r.name))
	}
	return answer
}

// pass runs a job that must succeed, and returns its log.
func (r runner) pass(job request) string {
	answer := r.submit(job)
	if answer.Failed {
		r.Fatalf("a job failed on %s: %+v\n%s", r.name, job.Steps, answer.Log)
	}
	return answer.Log
}

// ctl runs stepshimctl as the runner's user, with the runner's directory last.
func (r runner) ctl(args ...string) string {
	return lab.Start(r, r.Command("stepshimctl", append(args, r.Dir)...)).Must()
}
