package compare_test

// newRepo makes a repository with one commit in the current directory.
const newRepo = "git init -q -b main . && echo one >file && git add file && git commit -qm one\n"

// trust is what workflows in containers have to say first.
const trust = `git config --global --add safe.directory '*'` + "\n"

// Git's index holds times and inode numbers, so the jobs remove it before their artifacts are compared.
const dropIndex = "\nfind . -name index -path '*.git/*' -delete"

var gitJobs = []job{
	{name: "git-local-clone-and-worktree", debian: true, steps: run(trust+newRepo,
		`git clone -q . copy; git worktree add -q tree; git -C tree log --oneline; git -C copy fsck; find copy/.git/objects -type f -links 2 | wc -l`+dropIndex)},
	{name: "git-push-with-hook-and-credentials", debian: true, steps: run(
		trust+newRepo+`git config --global credential.helper store; echo https://ci:token@example.com >~/.git-credentials`,
		`printf 'url=https://example.com\n' | git credential fill
		git init -q --bare --shared=0660 remote.git; ln -s /bin/echo .git/hooks/pre-push; git push -q remote.git main 2>&1
		stat -c %A remote.git/objects`+dropIndex)},
	{name: "git-config-in-variables", debian: true,
		env:   map[string]string{"GIT_CONFIG_COUNT": "1", "GIT_CONFIG_KEY_0": "url.https://mirror/.insteadOf", "GIT_CONFIG_VALUE_0": "git@example.com:"},
		steps: run(`git ls-remote --get-url git@example.com:app`, `export GIT_CONFIG_KEY_1=user.name GIT_CONFIG_VALUE_1=Bot GIT_CONFIG_COUNT=2; git config user.name`)},
	{name: "git-config-of-the-image", debian: true, baked: files{"/root/.gitconfig": "[user]\nname = Builder\n", "/etc/gitconfig": "[core]\nabbrev = 9"},
		steps: run(`git config user.name || echo unset; git config --system core.abbrev; git config --global user.name Job; git config user.name`)},
}

const pom = `<project><modelVersion>4.0.0</modelVersion><packaging>pom</packaging>`

var homeJobs = []job{
	{name: "ssh-config-in-root", debian: true, steps: run(
		`mkdir -p -m700 /root/.ssh; printf 'Host deploy\nHostName 192.0.2.1\nPort 2222\n' >/root/.ssh/config; chmod 600 /root/.ssh/config`,
		`ssh -TG deploy | grep -E '^(hostname|port|user) '`)},
	{name: "ssh-config-of-the-image", debian: true, baked: files{"/root/.ssh/config": "Host deploy\nUser git\n"},
		steps: run(`ssh -TG deploy | grep '^user '`)},
	{name: "ssh-agent-across-steps", debian: true, steps: run(
		`mkdir -m700 ~/.ssh; ssh-keygen -q -t ed25519 -N '' -C deploy -f ~/.ssh/key; ssh-agent -a /tmp/agent >/dev/null`,
		`export SSH_AUTH_SOCK=/tmp/agent; ssh-add -q ~/.ssh/key; ssh-add -L | cut -d' ' -f1,3`)},
	{name: "maven-settings-in-root", debian: true,
		files: files{
			"pom.xml":                   pom + `<artifactId>app</artifactId><parent><groupId>acme</groupId><artifactId>base</artifactId><version>1</version></parent></project>`,
			"m2/acme/base/1/base-1.pom": pom + `<groupId>acme</groupId><artifactId>base</artifactId><version>1</version></project>`,
		},
		env: map[string]string{"MAVEN_OPTS": "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC"},
		steps: run(`mkdir -p /root/.m2; echo "<settings><localRepository>$PWD/m2</localRepository></settings>" >/root/.m2/settings.xml`,
			`mvn -B -q --offline validate; echo resolved`)},
	{name: "archive-of-the-images-cargo-cache", baked: files{"/root/.cargo/registry/cache/index/old.crate": "old"},
		steps: run(`mkdir -p ~/.cargo/registry/cache; echo new >~/.cargo/registry/cache/new.crate; tar cf saved.tar -C ~ .cargo/registry/cache`),
		next:  run(`mkdir restored; tar xf saved.tar -C restored; rm saved.tar; find restored -type f | sort`)},
	{name: "installer-in-home", steps: run(
		`mkdir -p ~/.local/bin; printf '#!/bin/sh\necho tool 1.0\n' >~/.local/bin/tool; chmod +x ~/.local/bin/tool; echo ~/.local/bin >>"$GITHUB_PATH"`, `tool`)},
	{name: "login-shell-with-the-images-profile", debian: true,
		baked: files{"/root/.profile": ". ~/.nvm/nvm.sh\n", "/root/.nvm/nvm.sh": "echo nvm loaded\n"},
		steps: run(`bash -lc 'echo in bash'`, `HOME=/root bash -lc 'echo with HOME'`)},
	{name: "home-set-by-the-workflow", env: map[string]string{"HOME": "/root"}, baked: files{"/root/.netrc": "machine a\n"},
		steps: run(`cat ~/.netrc; echo machine b >>/root/.netrc`, `cat ~/.netrc`)},
	{name: "home-shared-with-an-action", steps: steps(
		run(`ls -A ~; echo token >~/.token; chmod 600 ~/.token`), action(`cat ~/.token; echo reply >~/.reply`), run(`cat ~/.reply`)),
		next: run(`ls -A ~`)},
	{name: "home-read-by-a-service-user", debian: true, steps: run(
		`mkdir -p ~/tools; echo config >~/tools/app.conf`, `echo "another user reads in HOME: $(setpriv --reuid 999 --regid 999 --clear-groups cat ~/tools/app.conf 2>/dev/null)"`)},
}
