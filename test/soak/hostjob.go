package main

import (
	"fmt"
	"os"
	"strings"

	"stepshim/test/lab"
	"stepshim/test/soak/script"
)

// ownRunStep is a host step that runs the job's command in a container of its own, and waits for it.
func (j *job) ownRunStep() lab.Step {
	name := fmt.Sprint("own-", j.Number)
	j.attached = append(j.attached, name)
	args := append(j.flags(), "--name", name, "--network=none", "-e", script.Variable, "-e GOCACHE=/var/cache/go",
		`-v "$PWD:/src" -w /src`, `-v "$RUNNER_TEMP:/temp" -e RUNNER_TEMP=/temp`)
	if j.oneIn(2) {
		args = append(args, "--rm")
	}
	var before string
	if j.hostHome != "" || j.way == control {
		before, args = `echo secret >"$HOME/`+j.tag+`token"`+"\n", append(args, `-v "$HOME:/root"`)
	}
	return lab.Step{
		Run: fmt.Sprintf("%sdocker run %s %s %s\n", before, strings.Join(args, " "), j.image, jobProgram),
		Env: map[string]string{script.Variable: j.stepEnv()[script.Variable]},
	}
}

// checkAttached covers earlier jobs too, whose clean-up was cut down.
func (j *job) checkAttached() {
	for _, name := range j.attached {
		state, _ := j.state(name)
		if state == running {
			j.violate(attachedStopped, "%s still runs", name)
		}
		if state != lab.Gone {
			j.removeContainer(name)
		}
	}
	j.attached = nil
}

// A deployment is a container that a job has left running on purpose, with its data in the workspace.
type deployment struct {
	name, dir string
	// data is nil if the step that deployed it failed.
	data lab.Tree
	// cuts is how often the engine had been killed when it started.
	cuts int64
	// known says that a clean-up has seen it run.
	known bool
	// jobsLeft is how many more jobs it must survive.
	jobsLeft int
}

// The data has the runner among its owners, as a checked-out configuration would.
const deployScript = `
docker run --detach --name "$NAME" --network=none -v "$PWD/$NAME:/data" "$IMAGE" sleep 1d
docker exec --workdir /data "$NAME" sh -ec '
	for owner in 0 999 1001; do mkdir -m 700 $owner; echo rows >$owner/table; chown -R $owner:$owner $owner; done'`

func (j *job) deploy() {
	name := fmt.Sprint("deployment-", j.Number)
	d := &deployment{name: name, dir: j.workspace + "/" + name, cuts: j.cuts.Load()}
	result := j.start(lab.Step{Run: deployScript, Env: map[string]string{"NAME": name, "IMAGE": j.image}}).Wait()
	if j.note("the deployment", result); result.Status == 0 {
		d.data, d.jobsLeft = lab.Snapshot(j.t, d.dir), j.deployFor
	}
	j.deployment = d
}

// ageDeployment removes one whose time has come, as its operator would, with its own user's
// data. That would stay kept, and the next job owes the rest.
func (r *runner) ageDeployment(closing bool) {
	d := r.deployment
	if d == nil {
		return
	}
	if d.jobsLeft--; d.jobsLeft < 0 || closing {
		r.removeContainer(d.name)
		must(r.t, os.RemoveAll(d.dir+"/999"))
		r.deployment = nil
	}
}

func (r *runner) isDeployed(path string) bool {
	return r.deployment != nil && strings.HasPrefix(path+"/", r.deployment.dir+"/")
}

// checkDeployment lets a power cut stop it. Its data must stay as it is even then, unless that
// came so soon that it is like any container that exited during its job.
func (j *job) checkDeployment() {
	d := j.deployment
	if d == nil || d.data == nil {
		return
	}
	switch state, cuts := j.state(d.name); {
	case cuts == d.cuts && state != running:
		j.violate(deploymentKept, "%s is %s", d.name, state)
	case cuts == d.cuts:
		d.known = d.known || !j.cutDown()
	case !d.known:
		d.data, d.jobsLeft = nil, 0
		return
	}
	now := lab.Snapshot(j.t, d.dir)
	if changes := d.data.Diff(now); len(changes) > 0 {
		j.violate(deploymentKept, "%s: %s", d.name, changes[0])
		d.data = now // so that it is told once
	}
}
