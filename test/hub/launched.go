package hub

import (
	"encoding/base64"
	"encoding/json"
	"fmt"

	"stepshim/test/lab"
)

// Launched returns a runner that lives elsewhere, as in a container, and of which only [Runner.Submit] works.
// launch starts it with a just-in-time configuration, and returns a process that shows its output and
// lasts as long. An ephemeral one is launched for each job.
func Launched(t lab.T, ephemeral bool, launch func(config string) *lab.Proc) *Runner {
	r := &Runner{t: t, service: newService(), launch: launch, ephemeral: ephemeral}
	t.Cleanup(func() {
		r.service.CloseClientConnections()
		r.service.Close()
	})
	return r
}

// registration returns the texts of .runner and .credentials. As at GitHub, each ephemeral runner is another.
func (r *Runner) registration() (settings, credentials string) {
	settings = fmt.Sprintf(`{"agentId": 1, "agentName": %q, "poolId": 1, "workFolder": "_work", "useV2Flow": true, "ephemeral": %t, `+
		`"serverUrl": %q, "serverUrlV2": %[3]q}`, newID(), r.ephemeral, r.service.URL+"/")
	return settings, fmt.Sprintf(`{"scheme": "OAuthAccessToken", "data": {"token": %q}}`, accessToken)
}

func (r *Runner) justInTimeConfig() string {
	settings, credentials := r.registration()
	files, err := json.Marshal(map[string][]byte{".runner": []byte(settings), ".credentials": []byte(credentials)})
	lab.Check(r.t, err)
	return base64.StdEncoding.EncodeToString(files)
}
