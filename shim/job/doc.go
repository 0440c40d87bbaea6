// Package job is what the stepshim command does. A job goes through these
// stages, in this order:
//
//  1. Detect: read the settings, find the runner's trees and open them. A bad
//     setting ends the shim here, with status 125 and nothing changed.
//  2. Prepare: sweep what dead jobs left, make HOME, set the umask. What fails
//     here is a warning, unless going on would expose a secret or mix two jobs.
//  3. Run the command.
//  4. Stop what is left of the job.
//  5. Hand the trees back.
//  6. Remove the job's directories.
//  7. Report, once, what could not be done.
//
// A step leaves stages 4 and 6 to `stepshim finish`, and stage 5 too if
// something has promised to end the job. A shim nested in another leaves to the
// outer one whatever that has done or will do.
//
// The exit status is the command's. With --strict, an incomplete clean-up turns
// a 0 into 125; it never replaces another status.
package job
