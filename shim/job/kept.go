package job

import (
	"maps"
	"slices"

	"stepshim/shim/mechanisms/inode"
	"stepshim/shim/mechanisms/keep"
)

// Kept is one reason for which something is neither handed back nor deleted.
type Kept struct {
	Why Reason
	// Container and Name say whose data it is. Base is that of the job that found it.
	Container, Name, Base string      `json:",omitzero"`
	Rules                 []keep.Rule `json:",omitzero"`
	// Deployment says that a successful job left the container running, and CreatorFailed
	// that the job that created it did not succeed.
	Deployment    bool `json:",omitzero"`
	CreatorFailed bool `json:",omitzero"`
	// Owed is what would have been handed back, and will be once the container has gone.
	Owed []Handback `json:",omitzero"`
	// Running is as of the last listing.
	Running bool `json:"-"`
}

// Reason says why something is kept.
type Reason string

// The reasons.
const (
	// ByContainer is for a container that was running at a hand-back, until it is removed.
	ByContainer Reason = "container"
	// ForDeployment is for other users' entries that a deployment kept, after it has gone.
	ForDeployment Reason = "deployment"
	// OnRequest is for what the last job in a workspace excluded.
	OnRequest Reason = "request"
)

// keptList is the list as one job sees it. It changes only the entries of its own directories.
type keptList struct {
	j       *Job
	entries []Kept
	// released holds the containers that have gone, until their data is handed back.
	released []Kept
	// workspaces are those whose rows in the table for mounts apply.
	workspaces []string
	// listed says that the engine has answered, and writers is for [keeper.hasWriters].
	listed, writers bool
	// left holds the processes and containers that this job leaves, and exited the IDs of all containers that do not run.
	left   []Leftover
	exited map[string]bool
	// stored is what the file has of these directories.
	stored string
}

func (j *Job) loadKept() *keptList {
	k := &keptList{j: j}
	if j.r.Workspace != "" {
		k.workspaces = []string{j.r.Workspace}
	}
	k.entries = slices.DeleteFunc(j.store.readKept(), func(entry Kept) bool { return !k.isOurs(entry) })
	k.stored = encode(k.entries)
	return k
}

func (k *keptList) isOurs(entry Kept) bool { return k.j.r.overlaps(entry.Base) }

func (k *keptList) refresh() error {
	all, err := k.j.store.engine.List(k.j.r.Base)
	if err == nil {
		k.update(all)
	}
	return err
}

// entryFor returns the container's entry, which it adds if need be.
func (k *keptList) entryFor(c Container) *Kept {
	i := k.indexOf(c)
	if i < 0 {
		i, k.entries = len(k.entries), append(k.entries, Kept{Why: ByContainer, Container: c.ID, Base: k.j.r.Base})
	}
	k.entries[i].Name, k.entries[i].Running = c.Name, c.Running
	k.entries[i].Deployment = k.entries[i].Deployment || c.Deployment
	return &k.entries[i]
}

func (k *keptList) indexOf(c Container) int {
	return slices.IndexFunc(k.entries, func(entry Kept) bool { return entry.Why == ByContainer && entry.Container == c.ID })
}

// leaveRunning notes a container of the job's that outlives it.
func (k *keptList) leaveRunning(c Container, createdIt bool) {
	succeeded := k.j.succeeded()
	entry := k.entryFor(c)
	entry.Deployment = entry.Deployment || succeeded
	entry.CreatorFailed = entry.CreatorFailed || createdIt && !succeeded
	k.j.Outcome().LeftRunning = append(k.j.Outcome().LeftRunning, c.Name)
}

// update brings the list into line with all the containers that exist.
func (k *keptList) update(all []Container) {
	k.listed = true
	exists := map[string]bool{}
	for _, c := range all {
		exists[c.ID] = true
		set(&k.exited, c.ID, !c.Running)
	}
	for _, entry := range slices.Clone(k.entries) {
		if entry.Why == ByContainer && !exists[entry.Container] {
			k.release(entry)
		}
	}
	k.entries = slices.DeleteFunc(k.entries, func(entry Kept) bool { return entry.Why == ByContainer && !exists[entry.Container] })
	for _, c := range all {
		if k.j.memberOf(c).Role == "" && (c.Running || k.indexOf(c) >= 0) {
			k.addMounts(c)
		}
	}
}

// release is for a container that has gone. A deployment will be started again, so what
// belongs to its users stays kept.
func (k *keptList) release(entry Kept) {
	k.released = append(k.released, entry)
	if !entry.Deployment {
		return
	}
	for _, rule := range entry.Rules {
		rule.OnlyOtherUsers, rule.BornBefore = true, inode.PreciseNow()
		k.entries = slices.DeleteFunc(k.entries, func(older Kept) bool {
			return older.Why == ForDeployment && older.Rules[0].Path == rule.Path && (older.Rules[0].OnlyPrivate || !rule.OnlyPrivate)
		})
		k.entries = append(k.entries, Kept{Why: ForDeployment, Name: entry.Name, Base: entry.Base, Rules: []keep.Rule{rule}})
	}
}

// addMounts applies the table to the container's mounts in the job's trees, and in what
// is about to be released. What it keeps in the trees of other jobs stays as it is.
func (k *keptList) addMounts(c Container) {
	scope := k.j.r.Facts
	scope.Trees = maps.Clone(scope.Trees)
	for _, tree := range k.releasedTrees() {
		set(&scope.Trees, tree.Path, Tree{})
	}
	creatorFailed := false
	if k.indexOf(c) >= 0 {
		entry := k.entryFor(c)
		creatorFailed = entry.CreatorFailed
		entry.Rules = slices.DeleteFunc(entry.Rules, func(rule keep.Rule) bool { return scope.Reaches(rule.Path) })
	}
	for _, m := range c.Mounts {
		if !scope.Reaches(m.Source) {
			continue
		}
		rule, keeps := scope.ruleFor(m, k.workspaces, creatorFailed)
		if keeps {
			entry := k.entryFor(c)
			entry.Rules = append(entry.Rules, rule)
		}
		k.writers = k.writers || !m.ReadOnly && (!keeps || !rule.IsWhole())
	}
}

func (k *keptList) hasWriters() bool { return k.writers }

// noteExcludes lets what this job has asked to keep take the place of earlier requests in its trees.
func (k *keptList) noteExcludes() {
	lasts := func(path string) bool {
		_, inTree := k.j.treeHolding(path)
		return inTree && (k.j.r.PerJob.Temp == "" || !inode.Within(path, k.j.r.PerJob.Temp))
	}
	k.entries = slices.DeleteFunc(k.entries, func(entry Kept) bool { return entry.Why == OnRequest && lasts(entry.Rules[0].Path) })
	for _, path := range slices.Sorted(maps.Keys(k.j.r.Excludes)) {
		if k.j.r.Hooked && !k.j.r.WrittenBetweenJobs && lasts(path) {
			k.entries = append(k.entries, Kept{Why: OnRequest, Base: k.j.r.Base, Rules: keep.Whole(path)})
		}
	}
}

// rules returns those of all entries. A job container's user has only borrowed the workspace,
// so a mount of all of that does not keep this user's entries.
func (k *keptList) rules() []keep.Rule {
	var rules []keep.Rule
	for _, entry := range k.entries {
		for _, rule := range entry.Rules {
			if entry.Why != OnRequest && rule.Path == k.j.r.Workspace && k.j.r.User != k.j.r.Runner.UID {
				rule.Except = k.j.r.User
			}
			rules = append(rules, rule)
		}
	}
	return rules
}
