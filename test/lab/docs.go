package lab

import (
	"os"
	"regexp"
)

// Blocks returns the code of one language that a page of the checkout shows, in order.
func Blocks(t T, page, language string) (blocks []string) {
	t.Helper()
	text, err := os.ReadFile(Source(t, page))
	check(t, err)
	for _, found := range regexp.MustCompile("(?ms)^```"+language+"\n(.*?)^```").FindAllSubmatch(text, -1) {
		blocks = append(blocks, string(found[1]))
	}
	if blocks == nil {
		t.Fatalf("read %s: it shows no %s", page, language)
	}
	return blocks
}
