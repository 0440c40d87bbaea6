package files

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"

	"stepshim/shim/mechanisms/engine"
)

// Differences words how an install has changed an earlier one's configuration, apart
// from the keys in except.
func Differences(earlier, later any, except ...string) (notes []string) {
	before, after := fieldsOf(earlier), fieldsOf(later)
	if isFirst := string(before["format"]) == "0"; isFirst {
		return nil
	}
	both := maps.Clone(before)
	maps.Copy(both, after)
	for _, key := range slices.Sorted(maps.Keys(both)) {
		if string(before[key]) != string(after[key]) && !slices.Contains(except, key) {
			notes = append(notes, fmt.Sprintf("Changed %s from %s to %s.", key, shown(before[key]), shown(after[key])))
		}
	}
	return notes
}

func fieldsOf(config any) (fields map[string]json.RawMessage) {
	text, _ := json.Marshal(config) // our types always encode
	_ = json.Unmarshal(text, &fields)
	return fields
}

func shown(value json.RawMessage) string {
	if value == nil {
		return "the default"
	}
	return string(value)
}

// WhatStays names what an uninstall leaves, since other installations may use it.
func WhatStays(cache string) []string {
	notes := []string{"The engine may still have stepshim's programs. To remove them: " + engine.RemoveOurs}
	if cache != "" {
		notes = append(notes, fmt.Sprintf("The cache in %s stays, and parts of it are root's. To empty it: stepshimctl cache prune --max-size 0 %[1]q", cache))
	}
	return notes
}
