package hub

import (
	"cmp"
	"crypto/rand"
	"fmt"
	"maps"
	"slices"
	"strings"
)

// Workflow is one job's part of a workflow file. A value that is wholly an expression, such as
// "${{ job.services.db.id }}", is evaluated by the runner.
type Workflow struct {
	Repo      string // Default: "acme/app".
	Container *Container
	Services  map[string]Container
	Env       map[string]string
	Steps     []Step
}

// Container is a job container or a service. Its image must be one that the engine has.
type Container struct {
	Image, Options string
	Volumes        []string
	Env            map[string]string
}

// Step is a run step, a node action or a Docker action, by which of Run, Node and Image is set.
type Step struct {
	Name string

	Run, Shell string
	Dir        string // The working-directory, relative to the workspace.

	Node string // The JavaScript of an action, which the runner downloads.

	Image, Entrypoint string
	Args              []string

	Env            map[string]string
	If             string // Default: "success()".
	TimeoutMinutes int
}

type object = map[string]any

// request is the message from which a worker runs a job.
func (j *Job) request(url string, number int) object {
	w := j.workflow
	m := object{
		"messageType": "RunnerJobRequest", "requestId": number,
		"jobId": j.id, "jobName": "__default", "jobDisplayName": "build",
		"plan":      object{"planId": newID(), "planType": "actions", "version": 12},
		"timeline":  object{"id": newID()},
		"fileTable": []string{".github/workflows/ci.yml"},
		"resources": object{"endpoints": []object{{
			"name": "SystemVssConnection", "url": url + "/", "data": object{},
			"authorization": object{"scheme": "OAuth", "parameters": object{"AccessToken": accessToken}},
		}}},
		"variables":   variables(url),
		"contextData": contexts(cmp.Or(w.Repo, "acme/app"), url, number),
		"steps":       j.stepRequests(),
	}
	if len(w.Env) > 0 {
		m["environmentVariables"] = []any{token(w.Env)}
	}
	if w.Container != nil {
		m["jobContainer"] = token(*w.Container)
	}
	if len(w.Services) > 0 {
		m["jobServiceContainers"] = mapping(w.Services)
	}
	return m
}

func variables(url string) object {
	all := object{"system.github.token": object{"value": "token-of-the-lab", "isSecret": true}}
	for name, value := range map[string]string{
		"system.github.launch_endpoint": url, "system.github.results_endpoint": url,
		"system.github.job": "build", "system.runnerEnvironment": "self-hosted",
		"DistributedTask.NewActionMetadata": "true",
	} {
		all[name] = object{"value": value}
	}
	return all
}

func contexts(repo, url string, number int) object {
	owner, _, _ := strings.Cut(repo, "/")
	github := dictionary(object{
		"repository": repo, "repository_owner": owner, "ref": "refs/heads/main", "sha": strings.Repeat("1", 40),
		"run_id": fmt.Sprint(1000 + number), "run_number": fmt.Sprint(number), "run_attempt": "1",
		"workflow": "CI", "actor": "ci", "event_name": "push", "event": dictionary(nil), "server_url": url,
	})
	return object{"github": github, "needs": dictionary(nil), "vars": dictionary(nil), "inputs": dictionary(nil), "strategy": dictionary(nil), "matrix": nil}
}

func (j *Job) stepRequests() (requests []object) {
	for i, s := range j.workflow.Steps {
		name := fmt.Sprint("step", i)
		reference, inputs := s.action(j.stepIDs[i])
		r := object{
			"type": "action", "id": j.stepIDs[i], "name": name, "contextName": name, "displayNameToken": cmp.Or(s.Name, name),
			"condition": cmp.Or(s.If, "success()"), "reference": reference, "inputs": token(inputs), "environment": token(s.Env),
		}
		if s.TimeoutMinutes > 0 {
			r["timeoutInMinutes"] = s.TimeoutMinutes
		}
		requests = append(requests, r)
	}
	return requests
}

// action says what the step runs, and with which inputs. A node action's version is its step's ID.
func (s Step) action(id string) (reference object, inputs map[string]string) {
	switch {
	case s.Node != "":
		return object{"type": "repository", "repositoryType": "GitHub", "name": "acme/action", "ref": id}, nil
	case s.Image != "":
		return object{"type": "containerRegistry", "image": s.Image}, given(map[string]string{"entryPoint": s.Entrypoint, "args": commandLine(s.Args)})
	}
	return object{"type": "script"}, given(map[string]string{"script": s.Run, "shell": s.Shell, "workingDirectory": s.Dir})
}

func given(values map[string]string) map[string]string {
	maps.DeleteFunc(values, func(_, value string) bool { return value == "" })
	return values
}

// commandLine quotes as .NET expects, for arguments that have no backslash before a quote or at their end.
func commandLine(args []string) string {
	var words []string
	for _, arg := range args {
		words = append(words, `"`+strings.ReplaceAll(arg, `"`, `\"`)+`"`)
	}
	return strings.Join(words, " ")
}

// These are the kinds of the runner's template tokens.
const sequenceToken, mappingToken, expressionToken = 1, 2, 3

// token encodes a part of a workflow file as the service does once it has parsed it.
func token(value any) any {
	switch v := value.(type) {
	case Container:
		container := object{"image": v.Image, "volumes": v.Volumes, "env": v.Env}
		if v.Options != "" {
			container["options"] = v.Options
		}
		return mapping(container)
	case map[string]string:
		return mapping(v)
	case []string:
		return object{"type": sequenceToken, "seq": append([]string{}, v...)}
	case string:
		if strings.HasPrefix(v, "${{") && strings.HasSuffix(v, "}}") {
			return object{"type": expressionToken, "expr": strings.TrimSpace(v[3 : len(v)-2])}
		}
	}
	return value
}

func mapping[V any](values map[string]V) object {
	pairs := []object{}
	for _, key := range slices.Sorted(maps.Keys(values)) {
		pairs = append(pairs, object{"key": key, "value": token(values[key])})
	}
	return object{"type": mappingToken, "map": pairs}
}

// dictionary encodes a context of expressions.
func dictionary(values object) object {
	pairs := []object{}
	for key, value := range values {
		pairs = append(pairs, object{"k": key, "v": value})
	}
	return object{"t": 2, "d": pairs}
}

func newID() string {
	b := make([]byte, 16)
	_, _ = rand.Read(b) // It never fails.
	return fmt.Sprintf("%x-%x-%x-%x-%x", b[:4], b[4:6], b[6:8], b[8:10], b[10:])
}
