package job

import (
	"path/filepath"
	"slices"
	"strings"
	"time"

	"stepshim/shim/mechanisms/inode"
)

// addRenamed adds the job's directory under its new name, if that has been renamed in its
// place, as Jenkins does before it deletes one.
func (j *Job) addRenamed(c *Cleanup) {
	i := slices.IndexFunc(c.Trees, func(tree Handback) bool { return tree.Path == j.r.Base })
	if now, _ := inode.StatPath(j.r.Base); i < 0 || now.ID == c.Trees[i].ID {
		return
	}
	parent, err := inode.OpenPath(filepath.Dir(j.r.Base))
	if err != nil {
		return
	}
	defer parent.Close()
	names, _ := parent.Names()
	for _, name := range names {
		// A later directory can have the number of one that was deleted.
		if info, err := parent.Stat(name); err == nil && info.ID == c.Trees[i].ID && info.Born != 0 && info.Born <= j.r.Began.Add(clockTick) {
			renamed := c.Trees[i]
			renamed.Path = parent.Join(name)
			c.Trees, c.Workspaces = append(c.Trees, renamed), append(c.Workspaces, renamed.Path)
			set(&c.Renamed, j.r.Base, renamed.Path)
		}
	}
}

func (c *Cleanup) followRenames() {
	for from, to := range c.Renamed {
		for _, rule := range c.Keep {
			if inode.Within(rule.Path, from) {
				rule.Path = to + strings.TrimPrefix(rule.Path, from)
				c.Keep = append(slices.Clip(c.Keep), rule)
			}
		}
	}
}

// clockTick is how far the time at which a job began can lag that of a file made just before.
const clockTick = 10 * time.Millisecond
