package wrapper

import (
	"stepshim/shim/job"
	"stepshim/shim/job/docker"
	"stepshim/shim/mechanisms/cachesize"
	"stepshim/shim/mechanisms/report"
)

// WatchCommand is the hidden subcommand that calls [Watch].
const WatchCommand = "watch"

// Watch follows a job, and ends it once its worker has exited, however that came about.
func Watch(name string) error {
	w, _ := load() // open reports a failure
	open := func() (*job.Store, error) {
		w, err := load()
		if err != nil {
			return nil, err
		}
		s, err := w.open()
		if err != nil {
			return nil, err
		}
		return s.store, nil
	}
	log, release := report.ToFile(w.layout.Log(), name), w.holdCache()
	err := docker.Watch(name, w.config.Host, open, func() { w.saveHostCaches(log) }, log)
	release()
	bound := cachesize.Bound{Dir: w.config.Cache, Size: w.config.CacheSize, Stamp: w.layout.CacheStamp()}
	if err == nil && bound.IsDue() {
		if err = bound.Enforce(w.config.Host, log); err != nil {
			log.Warnf("prune the cache: %v", err)
		}
	}
	return err
}

// holdCache keeps the entry of the current job's host steps from being pruned.
func (w *wrapper) holdCache() (release func()) {
	j := w.currentJob()
	if j == nil {
		return func() {}
	}
	defer j.Close()
	if facts := j.Facts(); facts.HostHome != "" && w.config.Cache != "" {
		if entry, err := w.attachCache(facts.Repository); err == nil { // the hook has said what is wrong
			return entry.Close
		}
	}
	return func() {}
}
