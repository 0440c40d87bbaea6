package hub

import (
	"archive/tar"
	"compress/gzip"
	"encoding/base64"
	"encoding/json"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
)

// accessToken is an unsigned JWT that expires in 2100.
var accessToken = encode(`{"typ":"JWT","alg":"None"}`) + "." + encode(`{"iss":"lab","nbf":1,"exp":4102444800}`) + "."

func encode(text string) string { return base64.RawURLEncoding.EncodeToString([]byte(text)) }

// A service answers one runner: it hands out jobs and actions, and takes in logs and results.
type service struct {
	*httptest.Server

	mu       sync.Mutex
	changed  chan struct{} // It is closed and replaced at each change of what follows.
	polls    int
	messages []object
	sent     int
	job      *Job // This is the latest, since a runner has one job at a time.
}

func newService() *service {
	s := &service{changed: make(chan struct{})}
	mux := http.NewServeMux()
	mux.HandleFunc("GET /message", s.poll)
	mux.HandleFunc("GET /action/{step}", s.download)
	mux.HandleFunc("PUT /blob/{job}/{step}", s.upload)
	mux.HandleFunc("/", s.call)
	s.Server = httptest.NewServer(mux)
	return s
}

func (s *service) change(f func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	f()
	close(s.changed)
	s.changed = make(chan struct{})
}

// await calls holds, under the lock, after each change. It returns false if over is closed first.
func (s *service) await(over <-chan struct{}, holds func() bool) bool {
	for {
		s.mu.Lock()
		held, changed := holds(), s.changed
		s.mu.Unlock()
		if held {
			return true
		}
		select {
		case <-changed:
		case <-over:
			return false
		}
	}
}

// send queues a message for the listener. The caller holds the lock.
func (s *service) send(kind string, body object) {
	text, _ := json.Marshal(body) // It has only strings.
	s.sent++
	s.messages = append(s.messages, object{"messageId": s.sent, "messageType": kind, "body": string(text)})
}

// poll holds the listener's request until there is a message. The listener asks anew whenever it
// becomes busy or idle, so only its latest request may be answered.
func (s *service) poll(w http.ResponseWriter, r *http.Request) {
	var number int
	s.change(func() {
		s.polls++
		number = s.polls
		if s.job != nil {
			s.job.noteListener(r.FormValue("status") == "Busy")
		}
	})
	var message object
	s.await(r.Context().Done(), func() bool {
		if number == s.polls && len(s.messages) > 0 {
			message, s.messages = s.messages[0], s.messages[1:]
		}
		return message != nil || number != s.polls
	})
	if message == nil {
		w.WriteHeader(http.StatusAccepted)
		return
	}
	reply(w, message)
}

func reply(w http.ResponseWriter, body object) {
	w.Header().Set("Content-Type", "application/json")
	_ = json.NewEncoder(w).Encode(body) // The runner may have been killed.
}

// A report has the fields of all the runner's calls that matter here.
type report struct {
	Job        string `json:"workflow_job_run_backend_id"`
	Step       string `json:"step_backend_id"`
	Steps      []stepReport
	Conclusion any
	Actions    []struct{ Action, Version string }
}

func (s *service) call(w http.ResponseWriter, r *http.Request) {
	var body report
	_ = json.NewDecoder(r.Body).Decode(&body) // Some calls have no body.
	var answer object
	s.change(func() { answer = s.answer(r.URL.Path[strings.LastIndex(r.URL.Path, "/")+1:], body) })
	if answer == nil {
		http.NotFound(w, r)
		return
	}
	reply(w, answer)
}

func (s *service) answer(call string, body report) object {
	switch call {
	case "session":
		return object{"sessionId": newID(), "ownerName": "lab"}
	case "acquirejob":
		return s.job.request(s.URL, s.sent)
	case "renewjob":
		return object{"lockedUntil": "2099-01-01T00:00:00Z"}
	case "actions":
		return s.resolve(body)
	case "GetStepLogsSignedBlobURL", "GetJobLogsSignedBlobURL", "GetStepSummarySignedBlobURL":
		return s.blob(call, body)
	case "WorkflowStepsUpdate":
		s.job.noteSteps(body.Steps)
	case "CreateStepLogsMetadata":
		s.job.record(body.Step).logged = true
	case "completejob":
		s.job.conclusion, _ = body.Conclusion.(string)
	case "CreateJobLogsMetadata", "CreateStepSummaryMetadata":
	default:
		return nil
	}
	return object{"ok": true}
}

// blob says where to upload. Only the logs of steps are kept.
func (s *service) blob(call string, body report) object {
	if call != "GetStepLogsSignedBlobURL" {
		body.Job, body.Step = "none", "none"
	}
	url := s.URL + "/blob/" + body.Job + "/" + body.Step + "?signed=1"
	return object{"logs_url": url, "summary_url": url, "blob_storage_type": "BLOB_STORAGE_TYPE_AZURE", "soft_size_limit": 1 << 20}
}

func (s *service) upload(w http.ResponseWriter, r *http.Request) {
	text, _ := io.ReadAll(r.Body) // The runner may have been killed.
	s.change(func() {
		if s.job.id == r.PathValue("job") {
			s.job.record(r.PathValue("step")).log += string(text)
		}
	})
	w.WriteHeader(http.StatusCreated)
}

func (s *service) resolve(body report) object {
	actions := object{}
	for _, a := range body.Actions {
		url := s.URL + "/action/" + a.Version
		actions[a.Action+"@"+a.Version] = object{
			"name": a.Action, "resolved_name": a.Action, "version": a.Version, "resolved_sha": strings.Repeat("2", 40),
			"tar_url": url, "zip_url": url,
		}
	}
	return object{"actions": actions}
}

// download serves a step's JavaScript as the archive of an action's repository.
func (s *service) download(w http.ResponseWriter, r *http.Request) {
	s.mu.Lock()
	code := s.job.workflow.Steps[slices.Index(s.job.stepIDs, r.PathValue("step"))].Node
	s.mu.Unlock()
	zipped := gzip.NewWriter(w)
	defer zipped.Close()
	archive := tar.NewWriter(zipped)
	defer archive.Close()
	for name, text := range map[string]string{"action.yml": "runs: {using: node20, main: index.js}\n", "index.js": code} {
		// The runner reports an archive that is cut short.
		_ = archive.WriteHeader(&tar.Header{Name: "action/" + name, Mode: 0o644, Size: int64(len(text))})
		_, _ = io.WriteString(archive, text)
	}
}
