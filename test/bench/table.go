package main

import (
	"fmt"
	"strings"
	"time"
)

// table starts a Markdown table under a heading and a paragraph.
func table(heading, text string, columns ...string) {
	fmt.Printf("\n### %s\n\n%s\n\n", heading, text)
	row(columns...)
	fmt.Println("|" + strings.Repeat("---|", len(columns)))
}

func row(cells ...string) { fmt.Println("| " + strings.Join(cells, " | ") + " |") }

// String gives the time in milliseconds. The zero result was not run.
func (r result) String() string {
	ms := float64(r.time) / float64(time.Millisecond)
	switch {
	case r.err != nil:
		return "failed"
	case r.time == 0:
		return "-"
	case ms < 100:
		return fmt.Sprintf("%.2f", ms)
	}
	return fmt.Sprintf("%.0f", ms)
}

func (r result) megabytes() string { return fmt.Sprintf("%.1f", float64(r.peakKB)/1024) }

// ratio says how many times faster ours is than peer, and marks a missed target. 0 is no target.
func ratio(ours, peer result, target float64) string {
	if ours.err != nil || peer.err != nil || peer.time == 0 {
		return "-"
	}
	times := float64(peer.time) / float64(ours.time)
	return fmt.Sprintf("%.2fx", times) + missed(times < target)
}

func missed(did bool) string {
	if did {
		return " (missed)"
	}
	return ""
}

// count groups the digits of n.
func count(n int) string {
	if n < 1000 {
		return fmt.Sprint(n)
	}
	return fmt.Sprintf("%s,%03d", count(n/1000), n%1000)
}
