package compare_test

import "stepshim/test/hub"

var matcher = files{"m.json": `{"problemMatcher": [{"owner": "lint", "pattern": [{"regexp": "^(.*)$", "message": 1}]}]}`}

const addMatcher = `cp m.json ~; echo "::add-matcher::$HOME/m.json"; echo "::warning file=a::unused"`

// The variables that differ from run to run.
const printEnv = `env | grep -vE '^(HOSTNAME|GITHUB_RUN_(ID|NUMBER)|GITHUB_SERVER_URL|ACTIONS_RUNTIME_URL|RUNNER_TRACKING_ID|DOCKER_HOST)=' | sort`

var workflowJobs = []job{
	{name: "matcher-from-a-step", files: matcher, steps: run(addMatcher)},
	{name: "matcher-from-an-action", host: true, files: matcher, steps: action(addMatcher)},
	{name: "outputs-and-variables", steps: steps(
		run(`printf 'NOTES<<END\na b\n\nc=d\nEND\nEMPTY=\n' >>"$GITHUB_ENV"; echo x=1 >>"$GITHUB_OUTPUT"; env >>"$GITHUB_ENV"`),
		action(`echo "$NOTES"; echo FROM=action >>"$GITHUB_ENV"; echo done >>"$GITHUB_STEP_SUMMARY"`),
		node(`console.log(env.FROM, env.NOTES, env.EMPTY === '')`))},
	{name: "custom-shells-and-directories", debian: true, files: files{"sub/a": "a\n"}, steps: []hub.Step{
		{Run: `false | true || echo pipefail; cat a`, Shell: "bash", Dir: "sub"},
		{Run: `import os; print(os.getcwd())`, Shell: "python"},
		{Run: `print "perl\n"`, Shell: "perl {0}"},
	}},
	{name: "action-output-used-on-the-host", host: true, steps: steps(
		action(`mkdir dist; echo site >dist/index.html; echo note >~/note`),
		run(`echo "owner after the action: $(stat -c %u dist)"; cat dist/index.html "$RUNNER_TEMP/_github_home/note"`),
		action(`cat ~/note; echo more >>dist/index.html`))},
	{name: "action-with-an-empty-entrypoint", host: true, image: `ENTRYPOINT [""]`, steps: action(`echo ran`)},
	{name: "action-with-a-script-entrypoint", host: true, baked: files{"/entry.sh": "#!/bin/sh\nprintf '[%s]\\n' \"$0\" \"$@\"\n"},
		image: "ENTRYPOINT [\"/entry.sh\", \"fixed\"]\nCMD [\"default\"]",
		steps: []hub.Step{{Image: "$IMAGE"}, {Image: "$IMAGE", Args: []string{"--help", "", "a b", "--"}}, {Image: "$IMAGE", Entrypoint: "echo"}}},
	{name: "job-as-an-unprivileged-user", options: "--user 1000:1000 -e HOME=/tmp", files: files{"a": "lint me\n"}, steps: run(`id; cat a`)},
	{name: "service-with-a-health-check", image: `CMD ["httpd", "-f", "-h", "/etc"]`,
		service: `--health-cmd "wget -qO- localhost/group" --health-interval 200ms --health-retries 300`, steps: run(`wget -qO- db/passwd`)},
	{name: "failing-step", status: 42, steps: run(`mkdir reports; echo failed >reports/junit.xml; echo oops >&2; printf 'no newline'; exit 42`)},
}

var processJobs = []job{
	{name: "environment-of-a-step", steps: run(printEnv)},
	{name: "environment-of-an-action", host: true, steps: action(printEnv)},
	// The limits on open files are equal, since runc 1.1.5 now and then raises the soft one by itself.
	{name: "limits-and-descriptors", options: "--ulimit nofile=512 --ulimit stack=4194304:-1 --cap-add SYS_PTRACE", steps: run(
		`echo "umask: $(umask)"; echo "PID 1: $(cat /proc/1/comm)"; ulimit -a; ulimit -Hn; ls /proc/self/fd; cat; nice 2>/dev/null || true
		grep -E '^(Sig(Blk|Ign)|NoNewPrivs|Seccomp|Groups):' /proc/self/status`)},
	{name: "user-with-no-name", options: "--user 1001 --group-add 50", steps: run(`id -u; id -G; whoami || true; echo x >out`)},
	{name: "user-of-the-image", image: "USER ci", baked: files{"/etc/passwd": "ci:x:1001:1001::/tmp:/bin/sh\n", "/etc/group": "ci:x:1001:\naudio:x:60:ci\n"},
		steps: run(`id; touch ~/.rc out; stat -c '%u %g' ~/.rc`)},
	{name: "locked-down-container", options: "--read-only --tmpfs /tmp --cap-drop ALL --security-opt no-new-privileges --user 1001:1001 --pids-limit 64",
		steps: run(`mkdir out; echo x >out/a; touch /tmp/a; touch /etc/a || true`)},
	{name: "server-across-steps", options: "--init", steps: run(`echo page >index.html; httpd -p 8080`, `wget -qO- 127.0.0.1:8080; killall httpd`)},
	{name: "signals-and-statuses", debian: true, status: 127, steps: run(
		`bash -c 'yes | head -1; echo ${PIPESTATUS[0]}'; timeout 0.01 sleep inf || echo $?; /etc/passwd || echo $?
		bash -c 'trap "echo caught" USR1; kill -USR1 $$'; script -qec 'test -t 0 && echo terminal' /dev/null`, `nosuch`)},
	{name: "step-drops-to-a-new-user", debian: true, steps: run(
		`useradd -m builder; mkdir build; chown builder build`, `su builder -c 'cd build; id; echo ~; touch out ~/.rc'; stat -c %U build/out`)},
	{name: "step-drops-to-the-runners-user", debian: true, steps: run(`setpriv --reuid 1001 --regid 1001 --clear-groups touch out; ls`)},
}
