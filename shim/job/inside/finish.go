package inside

import (
	"cmp"
	"path/filepath"

	"stepshim/shim/job"
)

// finish ends a job that ran in steps. It has a directory for each user that has run one.
func (c *call) finish() int {
	if c.Brings.InOuterJob { // the host ends its own job, after steps that may still be to come
		return 0
	}
	outer := c.Outer
	c.Outer = ""
	c.openRunnersHome()
	c.job = c.unrecorded()
	own, others := c.findJobs(outer)
	if c.Job != "" && own == nil && others == nil {
		c.Log.Printf("no job %q is open here", c.Job)
		return 0
	}
	c.job = cmp.Or(own, c.job)
	_ = c.job.Step(c.Brings) // this process knows, even if the record cannot be written
	c.job.Outcome().AddPath("end the job", "", c.job.EndWith(others))
	return c.report(0)
}

// findJobs returns the job as this user has recorded it, and as others have.
func (c *call) findJobs(outer string) (own *job.Job, others []*job.Job) {
	homes := c.homes()
	if homes == "" && outer != "" {
		homes = filepath.Dir(filepath.Dir(outer))
	}
	for _, dir := range existingStores(homes) {
		name := identify(c.Job, c.Layout.RestartID).nameIn(dir.shared)
		if outer != "" {
			name = filepath.Base(outer)
		}
		switch j, err := c.storeIn(dir.Dir, c.job.Outcome()).Open(name); {
		case err != nil:
			dir.Close()
		case own == nil && filepath.Base(dir.Path) == ownName():
			own = j
		default:
			others = append(others, j)
		}
	}
	return own, others
}
