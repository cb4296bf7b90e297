package cluster

import (
	"os"
	"strconv"
	"strings"
	"time"

	"warren/cluster/storage"
	"warren/cluster/storage/disk/disktest"
)

// rig makes a few megabytes enough for snapshots and sealed segments. With RIG_ROUTES the node
// dials its peers through proxies, and with RIG_CLOCK its wall clock is off by as many
// milliseconds as that file says.
// RIG_FAULTY names its data directory, to make that a faulty disk, and RIG_STALL and RIG_SCRUB are durations.
// RIG_FULL_SIZE leaves the sizes alone.
func rig(t *tuning, options *storage.Options) {
	if dir := os.Getenv("RIG_FAULTY"); dir != "" {
		options.FS, t.convalescence = disktest.Faulty(dir), time.Second
	}
	options.StallTimeout, _ = time.ParseDuration(os.Getenv("RIG_STALL"))
	options.ScrubEvery, _ = time.ParseDuration(os.Getenv("RIG_SCRUB"))
	if os.Getenv("RIG_FULL_SIZE") == "" {
		t.snapshotBytes, t.lagBytes, t.keepForStalled = 512<<10, 256<<10, 256<<10
		options.SegmentBytes, options.CacheBytes = 128<<10, 128<<10
	}
	if routes := strings.Fields(os.Getenv("RIG_ROUTES")); len(routes) > 0 {
		t.route = strings.NewReplacer(routes...).Replace
	}
	if file := os.Getenv("RIG_CLOCK"); file != "" {
		t.wall = func() int64 {
			text, _ := os.ReadFile(file)
			offset, _ := strconv.ParseInt(string(text), 10, 64)
			return time.Now().UnixMilli() + offset
		}
	}
}
