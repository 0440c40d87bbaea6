package git

import (
	"strings"

	"stepshim/shim/mechanisms/walk"
)

// IsLock reports whether a file is one that git makes while it changes a repository. Git
// refuses to work beside one that a killed git has left. No reference can have such a name.
func IsLock(at walk.Location) bool {
	return strings.HasSuffix(at.Name(), ".lock") && strings.Contains(at.Path(), "/.git/")
}
