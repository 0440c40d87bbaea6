package doctor

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"

	units "github.com/docker/go-units"
	"github.com/moby/moby/client"
	"golang.org/x/sys/unix"

	"stepshim/shim/mechanisms/engine"
	"stepshim/shim/mechanisms/report"
)

// Room is an amount of free space, in bytes or else in percent of the disk. The zero value
// stands for a tenth of the disk, and for 20 GiB on one that is larger than ten times that.
type Room struct {
	Bytes   int64
	Percent float64
}

func (r Room) of(total int64) int64 {
	const least, most = 100 << 20, 20 << 30
	if r == (Room{}) {
		return min(max(total/10, least), most)
	}
	return r.Bytes + int64(r.Percent/100*float64(total))
}

type disk struct{ Total, Free, Inodes, FreeInodes int64 }

// diskOf returns the zero value if it cannot tell.
func diskOf(path string) disk {
	var fs unix.Statfs_t
	_ = unix.Statfs(path, &fs)
	return disk{int64(fs.Blocks) * fs.Bsize, int64(fs.Bavail) * fs.Bsize, int64(fs.Files), int64(fs.Ffree)}
}

func (d disk) isLow(least Room) bool {
	const leastInodes = 1000
	return d.Total > 0 && d.Free < least.of(d.Total) || d.Inodes > 0 && d.FreeInodes < max(d.Inodes/20, leastInodes)
}

func size(bytes int64) string { return units.BytesSize(float64(bytes)) }

// checkRoom looks at the disks of dirs and of the engine, and says what fills one that is low.
func (d *doctor) checkRoom(dirs ...string) {
	var low []disk
	check := func(name string, k disk) {
		isNamed := slices.ContainsFunc(low, func(other disk) bool { return other.Total == k.Total && other.Inodes == k.Inodes })
		if k.isLow(d.MinFree) && !isNamed {
			low = append(low, k)
			summary := fmt.Sprintf("the disk of %s is running out: %s of %s and %d inodes are free", name, size(k.Free), size(k.Total), k.FreeInodes)
			d.add(Check{Topic: "disk", Status: Finding, Summary: summary, Cure: "free some space, or give doctor another --min-free"})
		}
	}
	for _, dir := range dirs {
		check(dir, diskOf(dir))
	}
	check("the engine", d.engineDisk)
	if len(low) > 0 || d.Usage {
		d.showEnginesUsage()
		d.showTreesUsage()
	}
}

func (d *doctor) showEnginesUsage() {
	if d.engine.Client == nil {
		return
	}
	used, err := engine.Ask(d.engine, func(ctx context.Context) (client.DiskUsageResult, error) {
		return d.engine.DiskUsage(ctx, client.DiskUsageOptions{Containers: true, Images: true, Volumes: true, BuildCache: true})
	})
	if err != nil {
		d.add(Check{Topic: "usage", Status: Note, Summary: "the engine did not say what it holds: " + err.Error(), Cure: "run `docker system df`"})
		return
	}
	show := func(kind string, total, unused int64, command string) {
		summary := fmt.Sprintf("%s: %s, of which %s is unused", kind, size(total), size(unused))
		c := Check{Topic: "usage", Status: Note, Summary: summary, Bytes: total}
		if total > 0 {
			c.Cure = "run `" + command + "`"
		}
		d.add(c)
	}
	show("containers", used.Containers.TotalSize, used.Containers.Reclaimable, "docker container prune --force")
	show("images", used.Images.TotalSize, used.Images.Reclaimable, "docker image prune --all --force")
	// Docker 23 and later prune no named volume without --all, which earlier ones refuse.
	show("volumes", used.Volumes.TotalSize, used.Volumes.Reclaimable, "docker volume ls -q -f dangling=true | xargs -r docker volume rm")
	show("build cache", used.BuildCache.TotalSize, used.BuildCache.Reclaimable, "docker builder prune --all --force")
}

// showTreesUsage lists the largest first, and leaves out those that are not worth deleting.
func (d *doctor) showTreesUsage() {
	const least = 1 << 20
	trees := slices.SortedFunc(maps.Keys(d.sizes), func(a, b string) int { return cmp.Compare(d.sizes[b], d.sizes[a]) })
	for _, tree := range trees {
		if d.sizes[tree] >= least {
			cure := "if nothing there is needed, run between jobs: `find " + report.ShellWord(tree) + " -xdev -mindepth 1 -delete`"
			d.add(Check{Topic: "usage", Status: Note, Summary: d.short(tree) + ": " + size(d.sizes[tree]), Bytes: d.sizes[tree], Cure: cure})
		}
	}
	if d.cache != "" {
		d.add(Check{Topic: "usage", Status: Note, Summary: "the cache has a bound of its own", Cure: "see `" + commandOn("cache list", d.cache) + "`"})
	}
}
