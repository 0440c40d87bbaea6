package github

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"stepshim/shim/mechanisms/inode"
)

// Runner is a configured runner. Its paths hold no links.
type Runner struct {
	Dir, Work string
	// Owner is who it works as.
	Owner inode.Owner
	Env   EnvFile
}

// Open reads the runner in dir, and refuses a directory that is not one. An ephemeral
// or just-in-time runner is not configured between jobs; its work folder is then
// taken to be lastWork, or the default if that is "".
func Open(dir, lastWork string) (*Runner, error) {
	resolved, _, err := inode.Resolve(dir)
	if err != nil {
		return nil, fmt.Errorf("open %s: %w", dir, cmp.Or(errors.Unwrap(err), err))
	}
	r := &Runner{Dir: resolved}
	if r.Work, err = r.readWorkFolder(lastWork); err != nil {
		return nil, err
	}
	for _, name := range []string{configFile, diag, "."} {
		if marker, err := inode.StatPath(r.Path(name)); err == nil {
			r.Owner = marker.Owner
			break
		}
	}
	r.Env, err = ReadEnvFile(r.Path(".env"))
	return r, err
}

// configFile is what configuring a runner writes.
const configFile = ".runner"

func (r *Runner) readWorkFolder(lastWork string) (string, error) {
	text, err := os.ReadFile(r.Path(configFile))
	if errors.Is(err, fs.ErrNotExist) {
		if _, err := os.Stat(r.Path("bin/" + Listener)); err != nil {
			return "", fmt.Errorf("%s is not a runner's directory: it has no .runner file and no bin/%s; name the directory that holds config.sh", r.Dir, Listener)
		}
		text, err = json.Marshal(map[string]string{"workFolder": lastWork})
	}
	if err != nil {
		return "", err
	}
	var config struct{ WorkFolder string }
	if err := json.Unmarshal(bytes.TrimPrefix(text, []byte(bom)), &config); err != nil {
		return "", inode.PathError("read", r.Path(configFile), err)
	}
	work := cmp.Or(config.WorkFolder, "_work")
	if !filepath.IsAbs(work) {
		work = r.Path(work)
	}
	if work = inode.Resolved(work); inode.Within(r.Dir, work) {
		return "", fmt.Errorf("read %s: the work folder %s holds the runner itself", r.Path(configFile), work)
	}
	return work, nil
}

// Path returns the path of a file in the runner's directory.
func (r *Runner) Path(name string) string { return filepath.Join(r.Dir, name) }

// Temp returns the directory that the runner wipes between jobs.
func (r *Runner) Temp() string { return filepath.Join(r.Work, Temp) }

// Tools returns the tool cache as the runner's .env places it.
func (r *Runner) Tools() string {
	path := cmp.Or(r.Env.Get(ToolsVariable), r.Env.Get("RUNNER_TOOLSDIRECTORY"), r.Env.Get("AGENT_TOOLSDIRECTORY"))
	if !filepath.IsAbs(path) {
		return filepath.Join(r.Work, Tools)
	}
	return path
}

// IsService reports whether the runner is started by a service, which takes its PATH from .path.
func (r *Runner) IsService() bool {
	_, err := os.Stat(r.Path(".service"))
	return err == nil
}

// InWork returns path as it reads beneath Work, or "" if it does not lie there. The
// runner's own paths may lead through the operator's links, which Work does not.
func (r *Runner) InWork(path string) string {
	for dir := path; filepath.IsAbs(dir) && dir != "/"; dir = filepath.Dir(dir) {
		if inode.Resolved(dir) == r.Work {
			return r.Work + path[len(dir):]
		}
	}
	return ""
}

// WorkOutlastsRunner reports whether the work folder lies outside the runner's directory, or
// on a mount of its own, and so can pass to another runner when this one has gone.
func (r *Runner) WorkOutlastsRunner() bool {
	work, isMountPoint, err := inode.PinPath(r.Work)
	if err != nil {
		return false
	}
	work.Close()
	return isMountPoint || !inode.Within(r.Work, r.Dir)
}
