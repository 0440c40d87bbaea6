// Man writes the manual pages of both programs into a directory, from their own help texts.
// SOURCE_DATE_EPOCH gives their date.
package main

import (
	"log"
	"os"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/cobra/doc"

	"stepshim/shim/commands/cli"
	"stepshim/shim/settings"
)

func main() {
	if len(os.Args) != 2 {
		log.Fatal("usage: man DIR")
	}
	if err := os.MkdirAll(os.Args[1], 0o755); err != nil {
		log.Fatal(err)
	}
	summary, usage, _ := strings.Cut(settings.Usage, "\n")
	shim := &cobra.Command{Use: "stepshim [flags] -- CMD...", Short: "Run a CI job in a container", Long: summary + "\n\n```" + usage + "```"}
	for _, command := range []*cobra.Command{shim, cli.Root()} {
		command.DisableAutoGenTag = true
		if err := doc.GenManTree(command, &doc.GenManHeader{Source: "stepshim"}, os.Args[1]); err != nil {
			log.Fatal(err)
		}
	}
}
