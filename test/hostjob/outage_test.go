package hostjob_test

import (
	"net"
	"sync"
	"testing"
	"time"

	"stepshim/test/lab"
)

// longestHold is how long an engine that hangs may hold a job up.
const longestHold = 30 * time.Second

// serverThatHangsUp returns the address of a server that closes every connection.
func (u *user) serverThatHangsUp() string {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	lab.Check(u, err)
	u.Cleanup(func() { listener.Close() })
	go func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			conn.Close()
		}
	}()
	return listener.Addr().String()
}

func TestJobRunsWithNoEngineToClean(t *testing.T) {
	for name, host := range map[string]func(*user) string{
		"ssh":       func(u *user) string { return "ssh://ci@" + u.serverThatHangsUp() },
		"no socket": func(u *user) string { return "unix://" + u.home + "/podman.sock" },
		"an engine down": func(u *user) string {
			e := lab.NewEngine(u, lab.EngineOptions{})
			e.Kill()
			return e.Host
		},
	} {
		t.Run(name, func(t *testing.T) {
			u := newUser(t)
			u.env = append(u.env, "DOCKER_HOST="+host(u))
			u.job("begin")
			lab.WriteFile(t, 0, u.dir+"/out/file", "", 0o644)
			u.job("end")
			for range 2 {
				u.has(u.job("begin").Stderr, "stepshim")
				u.job("end")
			}
			lab.Equal(u, "the output of job run", u.start("echo ran").Must(), "ran")
			u.wantRoots("out", "out/file")
		})
	}
}

func TestEngineThatHangsHoldsAJobUpOnlyBriefly(t *testing.T) {
	t.Parallel()
	var cases sync.WaitGroup // They mostly wait, so they share one of the package's turns.
	defer cases.Wait()
	for name, script := range map[string]string{
		"run":           `"$CTL" job run "$DIR" -- true`,
		"begin and end": `"$CTL" job begin "$DIR"; "$CTL" job end "$DIR"`,
	} {
		cases.Go(func() {
			t.Run(name, func(t *testing.T) {
				u := userOf(t, lab.NewEngine(t, lab.EngineOptions{}))
				u.exits(u.sh(build), 0)
				thaw := u.e.Freeze("dockerd")
				lab.ReturnsWithin(t, longestHold, thaw, func() { u.exits(u.sh(script), 0) })
				thaw()
				u.exits(u.start(wipe).Wait(), 0)
			})
		})
	}
}

func TestWatcherOfBeginExitsWithTheJob(t *testing.T) {
	u := newUser(t)
	u.job("begin")
	u.job("begin")
	u.job("end")
	lab.AwaitMentions(t, u.home)
}
