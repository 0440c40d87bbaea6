package cli

import (
	"strings"
	"testing"
)

func TestParseSize(t *testing.T) {
	for text, want := range map[string]int64{"0": 0, "20B": 20, "2.5MB": 5 << 19, " 20gb ": 20 << 30, "1024PB": 1 << 60} {
		if got, err := parseSize(text); got != want || err != nil {
			t.Errorf("%q: got %d, %v, want %d", text, got, err, want)
		}
	}
	for text, want := range map[string]string{
		"20": "no unit", "0.5": "no unit", "1e3": "no unit",
		"1025PB": "too large", "99999999999TB": "too large",
		"": "invalid", "-1GB": "invalid", "20XB": "invalid",
	} {
		if got, err := parseSize(text); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %d, %v, want an error with %q", text, got, err, want)
		}
	}
}
