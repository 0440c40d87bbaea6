package installation

import (
	"slices"
	"strings"

	"stepshim/shim/systems/github"
)

// IsOwnPath recognises an installation's path, also after the runner has been moved.
func IsOwnPath(path string) bool {
	path = strings.TrimSpace(path)
	return strings.HasSuffix(path, "/"+DirName+"/bin") || strings.HasSuffix(path, "/"+DirName+"/home") || strings.Contains(path, "/"+DirName+"/job-")
}

// WithoutWrapper removes the wrapper's directory from a PATH.
func WithoutWrapper(path string) string {
	value := strings.TrimRight(path, "\r\n")
	return strings.Join(slices.DeleteFunc(strings.Split(value, ":"), IsOwnPath), ":") + path[len(value):]
}

// RestoreEnv undoes what an install did to .env. What the operator has changed since stays.
func RestoreEnv(env github.EnvFile, origin EnvOrigin) github.EnvFile {
	text := string(env)
	oursWasLast := false
	for _, a := range slices.Backward(env.Assignments()) {
		isAdded := slices.Contains([]string{github.StartedHook, github.CompletedHook, "HOME"}, a.Name) && IsOwnPath(a.Value)
		isPath := a.Name == "PATH" && WithoutWrapper(a.Value) != a.Value
		switch {
		case isAdded, isPath && WithoutWrapper(a.Value) == origin.AddedPath:
			oursWasLast = a.End == len(text)
			text = text[:a.Start] + text[a.End:]
		case isPath:
			text = text[:a.ValueStart] + WithoutWrapper(text[a.ValueStart:a.End]) + text[a.End:]
		}
	}
	if oursWasLast {
		text = strings.TrimSuffix(text, origin.AddedNewline)
	}
	return github.EnvFile(text)
}

// OperatorHook returns the hook that the runner would call without stepshim. That
// is the one in .env, or else one that it was started with, as from a systemd
// unit. Our line in .env hides the latter from every later process.
func OperatorHook(r *github.Runner, variable string) string {
	if hook := RestoreEnv(r.Env, EnvOrigin{}).Get(variable); hook != "" || variable == "" {
		return hook
	}
	listener, running := r.Running(github.Listener)
	if hook := listener.Env().Get(variable); running && !IsOwnPath(hook) {
		return hook
	}
	return ""
}

// RunnersPath returns the PATH that the running runner was started with, or "".
func RunnersPath(r *github.Runner) string {
	if listener, running := r.Running(github.Listener); running {
		return WithoutWrapper(listener.Env().Get("PATH"))
	}
	return ""
}
