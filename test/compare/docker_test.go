package compare_test

const (
	here = `-v "$PWD:/src" -w /src "$IMAGE" `
	// dockerRun starts a container in the workspace.
	dockerRun = `docker run --rm ` + here
	// dockerIdle leaves one running there.
	dockerIdle = `docker run -d --name "$NAME" --stop-signal KILL ` + here + "sleep inf >/dev/null\n"
	dockerRm   = "\n" + `docker rm -f "$NAME"`
)

var dockerJobs = []job{
	{name: "build-in-docker-run", host: true, files: files{"in": "source\n"}, steps: run(
		dockerRun+`sh -c 'mkdir out; cp in out; echo $$ $HOME; env | cut -d= -f1 | sort'`,
		`cat out/in; echo piped | docker run --rm -i `+here+`cat; docker run --rm -t `+here+`tty; `+dockerRun+`sh -c 'exit 3' || echo $?`)},
	{name: "command-not-found", host: true, steps: run(
		`docker run -d --rm ` + here + `nosuch >/dev/null 2>&1 || echo $?; ` + dockerRun + `/etc/passwd 2>/dev/null || echo $?`)},
	{name: "entrypoint-drops-to-a-service-user", host: true, debian: true,
		baked: files{"/entry.sh": "#!/bin/sh -e\nchown -R 999 /data; chmod 700 /data\nexec setpriv --reuid 999 --regid 999 --clear-groups \"$@\"\n"},
		image: `ENTRYPOINT ["/entry.sh"]`, steps: run(`mkdir pg; docker run --rm -v "$PWD/pg:/data" "$IMAGE" sh -c 'echo row >/data/table'`,
			`docker run --rm -v "$PWD/pg:/data" --user 999 --entrypoint cat "$IMAGE" /data/table`)},
	{name: "entrypoint-drops-to-the-hosts-user", host: true, debian: true, steps: run(
		dockerRun + `setpriv --reuid "$(id -u)" --regid "$(id -g)" --clear-groups touch out; stat -c %u out`)},
	{name: "containers-share-a-private-directory", host: true, steps: run(
		dockerRun+`sh -c 'mkdir -m700 keys; echo key >keys/id; chmod 600 keys/id'`,
		`docker run --rm --cap-drop ALL `+here+`cat keys/id`)},
	{name: "docker-cp", host: true, files: files{"in": "source\n"}, steps: run(
		dockerIdle+`docker cp in "$NAME:/src/copy"; docker exec "$NAME" sh -ec 'echo more >>copy; mv copy ~/result'`,
		`docker cp "$NAME:/root/result" .; cat result`+dockerRm)},
	{name: "docker-commit", host: true, steps: run(
		`docker run --name "$NAME" `+here+`sh -c 'echo set up >~/.rc'; docker diff "$NAME" | sort; docker commit "$NAME" "$NAME" >/dev/null`+dockerRm,
		`docker inspect -f '{{.Config.Entrypoint}} {{.Config.Cmd}} {{.Config.Env}}' "$NAME"; docker run --rm "$NAME" cat /root/.rc`)},
	{name: "docker-restart", host: true, steps: run(
		dockerIdle+`docker exec "$NAME" sh -c 'echo kept >~/state; mkdir -m700 data; echo "umask: $(umask)"'`,
		`docker restart "$NAME"; docker exec "$NAME" sh -c 'cat ~/state; stat -c %u data'; docker exec "$NAME" nosuch >/dev/null 2>&1 || echo $?`+dockerRm)},
	{name: "docker-build", host: true, files: files{"Dockerfile": "ARG BASE\nFROM $BASE\nCOPY out /out\n"}, steps: run(
		dockerRun+`sh -c 'mkdir out; echo app >out/app'`,
		`docker build -q --build-arg BASE="$IMAGE" -t "$NAME" . >/dev/null 2>&1; docker run --rm "$NAME" stat -c '%n %u %a' /out/app`)},
	{name: "action-runs-docker", host: true, steps: node(
		`cp.execSync('docker run --rm -v ' + __dirname + ':/action -v $PWD:/src $IMAGE sh -c "mkdir /action/cache; echo report | tee /src/report"', {stdio: 'inherit'})`)},
	{name: "sibling-on-the-workspace", debian: true, steps: run(
		`mkdir -m700 out; echo job >out/a; docker run --rm -v "${{ github.workspace }}:/src" "$IMAGE" sh -c 'cat /src/out/a; echo sibling >/src/out/b'`,
		`cat out/b; stat -c '%n %u' out out/*`)},
	{name: "sibling-with-the-jobs-volumes", debian: true, steps: run(
		`echo token >~/.token; docker run --rm --volumes-from "$(cat /etc/hostname)" -e HOME -w "$GITHUB_WORKSPACE" "$IMAGE" sh -c 'cat ~/.token; touch made'`,
		`cat ~/.token; stat -c %u made`)},
	{name: "compose-with-an-init-container", host: true, files: files{"compose.yaml": `services:
  init: {image: $IMAGE, network_mode: none, volumes: ["./data:/data"], command: chown 999 /data}
  db:
    image: $IMAGE
    user: "999"
    volumes: ["./data:/data"]
    command: sh -ec 'echo row >/data/table; exec httpd -f -p 8080 -h /data'
    stop_signal: KILL
    healthcheck: {test: "wget -qO- localhost:8080/table", interval: 200ms, retries: 300}
    depends_on: {init: {condition: service_completed_successfully}}
  tests: {image: $IMAGE, volumes: [".:/src"], command: "wget -qO /src/report db:8080/table", depends_on: {db: {condition: service_healthy}}}
`}, steps: run(`docker compose run --rm -T tests; cat report`, `docker compose down`)},
	{name: "compose-exec-in-a-running-stack", host: true, files: files{"compose.yaml": `services:
  app: {image: $IMAGE, network_mode: none, init: true, volumes: [".:/src", "modules:/src/node_modules"], working_dir: /src, command: sleep inf}
volumes: {modules: {}}
`}, steps: run(`docker-compose up -d --wait`, `docker-compose exec -T app sh -c 'touch node_modules/a; echo 100% >coverage'; cat coverage; docker-compose down -v`)},
	// Only the first probe hangs. A shorter timeout can strike while a probe starts, which deadlocks Docker 20.10.
	{name: "health-check-that-times-out", host: true, files: files{"compose.yaml": `services:
  app:
    image: $IMAGE
    network_mode: none
    volumes: [".:/src"]
    command: sleep inf
    stop_signal: KILL
    healthcheck: {test: "test -e /src/probed || { touch /src/probed; exec sleep 1d; }", timeout: 4s, interval: 500ms, retries: 9}
`}, steps: run(`docker compose up -d --wait`, `docker compose exec -T app ps -o args | grep '^sleep'; docker compose down`)},
}

// What workflows do today about root's files.
var workaroundJobs = []job{
	{name: "chown-to-root-as-the-first-step", debian: true, steps: run(`chown -R "$(id -u):$(id -g)" .; `+newRepo, `git status --short; git log --oneline`+dropIndex)},
	{name: "chown-in-a-container", host: true, steps: run(
		dockerRun+`mkdir -m700 out`, dockerRun+`chown -R "$(id -u):$(id -g)" .`, `stat -c %u . out; touch out/a`)},
	{name: "chown-to-the-workspaces-owner", host: true, steps: steps(
		action(`mkdir -m700 out; chown -R "$(stat -c %u:%g .)" .`), run(`touch out/a; stat -c %u out`))},
	{name: "chmod-for-everyone", steps: run(`mkdir out; touch out/a; chmod -R a+rwX . "$RUNNER_TEMP"`, `stat -c %a out out/a ~`)},
	{name: "rm-of-home-and-temp", steps: run(`mkdir ~/.cache out; rm -rf ~/* ~/.[!.]* ./* /tmp/* /var/tmp/* /var/tmp/.[!.]*`, `touch ~/new; ls -A ~`)},
	{name: "rm-of-the-workspace", host: true, files: files{"a": ""}, steps: run(`ls; rm -rf "$PWD"`)},
	{name: "workspace-made-anew-by-a-container", host: true, steps: run(
		`docker run --rm -v "$RUNNER_WORKSPACE:/top" "$IMAGE" sh -c 'rm -rf /top/*'; mkdir "$GITHUB_WORKSPACE"`, dockerRun+`touch out; ls`)},
}
