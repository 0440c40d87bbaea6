// Package job is the only place that acts on a job. A way in gathers [Facts] and calls it.
// It knows no CI system: what it must learn of one comes through [Facts] and [System].
//
// A job has one private record, in a directory of its own in a [Store], and is
// [Open], [Ending] or [Ended].
//
//   - [Store.Begin] finishes the End of each earlier job that is ending, or waits for
//     whoever is doing that. It then writes the record and removes stale files. Unless
//     it has proof that the last job was cleaned, it hands the trees back too.
//   - [Job.Step] adds what a step brings, before that can write. [Job.Exited] does what
//     is due when a command has exited.
//   - [Job.End] deals with the job's containers, removes its HOME, hands back what is
//     not kept, and removes the record last.
//
// Each is safe to repeat, to race and to kill. Begin and End hold a lock on the record,
// and whatever is killed leaves the record for whoever comes next.
//
// Two tables decide about containers: actionFor says what becomes of one, and ruleFor
// what each of its mounts keeps. Both go by facts from the engine and the CI system.
package job
