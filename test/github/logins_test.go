package github_test

import (
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"strings"
	"testing"

	"stepshim/test/lab"
)

// privateRegistry serves the engine's images to those who have logged in, and returns its address.
func privateRegistry(t *testing.T, e *lab.Engine) string {
	open := httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "http", Host: strings.TrimSuffix(e.Published(""), "/")})
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		if _, password, _ := request.BasicAuth(); password == "secret" {
			open.ServeHTTP(w, request)
			return
		}
		w.Header().Set("WWW-Authenticate", `Basic realm="private"`)
		w.WriteHeader(http.StatusUnauthorized)
	}))
	t.Cleanup(server.Close)
	return server.Listener.Addr().String()
}

func login(registry string) string {
	return "echo secret | docker login -u ci --password-stdin " + registry + " 2>&1\n"
}

// fileStore is a credential helper that, like a keyring, keeps logins outside HOME.
const fileStore = `#!/bin/sh
input=$(cat)
file=$(dirname "$0")/login-$(echo "$input" | grep -o '127[0-9.:]*')
case $1 in
store) echo "$input" >"$file" ;;
get) cat "$file" 2>/dev/null || { echo credentials not found in native keychain; exit 1; } ;;
erase) rm "$file" ;;
list) echo {} ;;
esac
`

func useCredentialStore(t *testing.T, r *lab.Runner) {
	dir := lab.Dir(t, lab.UID)
	lab.WriteFile(t, lab.UID, dir+"/docker-credential-file", fileStore, 0o755)
	write(t, r.Dir+"/.path", dir+":"+read(t, r.Dir+"/.path"))
	write(t, r.Home+"/.docker/config.json", `{"credsStore": "file"}`)
}

func TestJobsLoginDoesNotReachTheNext(t *testing.T) {
	t.Parallel()
	for name, configure := range map[string]func(*testing.T, *lab.Runner){
		"in config.json":        func(*testing.T, *lab.Runner) {},
		"in a credential store": useCredentialStore,
	} {
		for _, flag := range []string{"--fresh-home=true", "--fresh-home=false"} {
			t.Run(name+"/"+flag, func(t *testing.T) {
				t.Parallel()
				s := bareSite(t)
				operators, jobs := privateRegistry(t, s.Engine), privateRegistry(t, s.Engine)
				pull := func(registry string) string { return "docker pull " + registry + "/" + busybox(s.Runner) + "\n" }
				configure(t, s.Runner)
				exits(t, s.Run("sh", "-ec", login(operators)), 0)
				s.install(flag).inJob(pull(operators) + login(jobs) + pull(jobs))

				j := s.job()
				j.Must(pull(operators))
				lab.Equal(t, "the last job's login works", j.Run(pull(jobs)).Status == 0, flag == "--fresh-home=false")
				end(t, j)
			})
		}
	}
}

func TestRunnersOwnLoginOutlastsAJobsLogout(t *testing.T) {
	t.Parallel()
	for _, flag := range []string{"--fresh-home=true", "--fresh-home=false"} {
		t.Run(flag, func(t *testing.T) {
			t.Parallel()
			s := bareSite(t)
			registry := privateRegistry(t, s.Engine)
			exits(t, s.Run("sh", "-ec", login(registry)), 0)
			j := s.install(flag).job()
			j.Must("docker logout " + registry)
			result := j.Do(action(registry+"/"+busybox(s.Runner), "true"))
			lab.Equal(t, "the runner can pull an action", result.Status == 0, flag == "--fresh-home=true")
			end(t, j)
		})
	}
}

// plugin is one for the docker client, with a name that no machine has installed.
const plugin = `#!/bin/sh
case $1 in
docker-cli-plugin-metadata) echo '{"SchemaVersion": "0.1.0", "Vendor": "lab"}' ;;
*) echo the plugin ran ;;
esac
`

func TestFreshHomeHasTheOperatorsDockerSettingsAndPlugins(t *testing.T) {
	t.Parallel()
	s := bareSite(t)
	lab.WriteFile(t, lab.UID, s.Home+"/.docker/cli-plugins/docker-labplugin", plugin, 0o755)
	s.install("--fresh-home")
	write(t, s.Home+"/.docker/config.json", `{"proxies": {"default": {"noProxy": "example.com"}}}`)
	const script = `docker run --rm --network none "$IMAGE" sh -c 'echo "[$NO_PROXY]"'; docker labplugin`
	has(t, s.inJob(script), "[example.com]", "the plugin ran")

	j := s.job()
	result := j.Run("rm -r ~/.docker; " + script)
	has(t, result.Stdout, "[]")
	lacks(t, result.Stdout, "the plugin ran")
	end(t, j)
	has(t, s.inJob(script), "[example.com]", "the plugin ran")
}
