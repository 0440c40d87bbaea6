package lab

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"net"
	"net/http"
	"regexp"
	"sync"
)

// registry lets an engine pull the images that it already has, and accepts any login. A manifest
// that names a known image ID is enough for that, so it serves no layers. It is also the engine's
// HTTPS proxy, and refuses all such requests: no pull looks beyond the loopback.
type registry struct {
	address   string
	server    http.Server
	engine    http.Client
	manifests sync.Map // From a digest to its text.
}

func startRegistry(t T, engineSocket string) *registry {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	check(t, err)
	r := &registry{address: listener.Addr().String()}
	r.server.Handler = r
	r.engine.Transport = &http.Transport{
		DisableKeepAlives: true,
		DialContext:       func(context.Context, string, string) (net.Conn, error) { return net.Dial("unix", engineSocket) },
	}
	go func() { _ = r.server.Serve(listener) }() // It ends at Close.
	return r
}

// Published returns another name of one of the engine's images, in a registry that can be logged in to.
func (e *Engine) Published(image string) string { return e.registry.address + "/" + image }

var manifestPath = regexp.MustCompile(`^/v2/(?:library/)?(.+)/manifests/([^/]+)$`)

const manifestType = "application/vnd.docker.distribution.manifest.v2+json"

func (r *registry) ServeHTTP(w http.ResponseWriter, request *http.Request) {
	if request.URL.Path == "/v2/" {
		return
	}
	var manifest []byte
	if parts := manifestPath.FindStringSubmatch(request.URL.Path); parts != nil {
		manifest = r.manifest(parts[1], parts[2])
	}
	if manifest == nil {
		http.NotFound(w, request)
		return
	}
	digest := fmt.Sprintf("sha256:%x", sha256.Sum256(manifest))
	r.manifests.Store(digest, manifest)
	w.Header().Set("Content-Type", manifestType)
	w.Header().Set("Docker-Content-Digest", digest)
	_, _ = w.Write(manifest) // The engine may have been killed.
}

// manifest returns nil for an image that the engine lacks.
func (r *registry) manifest(name, tagOrDigest string) []byte {
	if known, found := r.manifests.Load(tagOrDigest); found {
		return known.([]byte)
	}
	response, err := r.engine.Get("http://engine/images/" + name + ":" + tagOrDigest + "/json")
	if err != nil {
		return nil
	}
	defer response.Body.Close()
	var image struct{ ID string }
	if json.NewDecoder(response.Body).Decode(&image) != nil || image.ID == "" {
		return nil
	}
	return fmt.Appendf(nil, `{"schemaVersion": 2, "mediaType": %q, "config": {"mediaType": %q, "digest": %q}, "layers": []}`,
		manifestType, "application/vnd.docker.container.image.v1+json", image.ID)
}

// Mirror returns the address of the engine's registry, from which another engine can pull the images that both have.
func (e *Engine) Mirror() string { return "http://" + e.registry.address }
