package github_test

import (
	"encoding/json"
	"testing"

	"stepshim/test/lab"
)

func TestAnsiblePlaybook(t *testing.T) {
	t.Parallel()
	runners := []*lab.Runner{plain(t), plain(t), plain(t, "with space")}
	r, before := runners[0], read(t, runners[0].Dir+"/.env")
	user := lab.Start(t, r.Command("id", "-un")).Must()
	inventory, err := json.Marshal(map[string]any{"runners": map[string]any{"hosts": map[string]any{"localhost": map[string]any{
		"ansible_connection": "local", "ansible_python_interpreter": "/usr/bin/python3", "ansible_remote_tmp": r.Home + "/tmp",
		"stepshim_runners": []string{r.Dir, runners[1].Dir, runners[2].Dir}, "stepshim_user": user,
		"stepshim_ctl": lab.Ctl(t), "stepshim_flags": []string{"--env", "STEPSHIM_UMASK=002"},
	}}}})
	must(t, err)
	write(t, r.Home+"/inventory.json", string(inventory))
	write(t, r.Home+"/ansible.yml", read(t, lab.Source(t, "docs/ansible.yml"))) // the runner's user may not reach the source
	play := func(flags ...string) string {
		return exits(t, r.Run("ansible-playbook", append(flags, "-i", r.Home+"/inventory.json", r.Home+"/ansible.yml")...), 0)
	}

	listener := listen(t, r)
	has(t, play("--check"), "changed=1")
	lab.Equal(t, ".env after a check", read(t, r.Dir+"/.env"), before)
	has(t, play(), "changed=1", "Restart the runner in "+r.Dir)
	for _, r := range runners {
		has(t, read(t, r.Dir+"/.stepshim/config.json"), "STEPSHIM_UMASK")
		lab.Equal(t, "the runner's docker", r.Command("docker").Path, r.Dir+"/.stepshim/bin/docker")
	}
	listener.Cancel()
	has(t, play(), "changed=0")
	has(t, play("-e", "stepshim_state=absent"), "changed=1")
	for _, r := range runners {
		lab.Equal(t, ".env", read(t, r.Dir+"/.env"), before)
		lab.Equal(t, "the installation", read(t, r.Dir+"/.stepshim"), absent)
	}
}
