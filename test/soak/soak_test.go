package main

import (
	"testing"

	"stepshim/test/lab"
)

func TestMain(m *testing.M) { lab.Main(m) }

func TestShortCampaign(t *testing.T) {
	t.Parallel()
	s := campaign(t, options{seed: 1, jobs: 30, runners: 2})
	if err := s.verdict(); err != nil || s.total.midCleanUp < 3 {
		t.Errorf("want faults in clean-ups and no violation, got %v\n%v", err, s)
	}
}

func TestControlViolatesEveryInvariant(t *testing.T) {
	t.Parallel()
	s := campaign(t, options{seed: 1, jobs: 5, runners: 1, control: true})
	if err := s.verdict(); err != nil {
		t.Errorf("%v\n%v", err, s)
	}
}
