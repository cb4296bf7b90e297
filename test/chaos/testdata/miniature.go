package cluster

import (
	"os"
	"strings"
	"time"

	"warren/cluster/storage"
	"warren/cluster/storage/disk/disktest"
)

// miniature shrinks the sizes at which a node takes a snapshot, releases its log and starts a
// segment, so that a light load reaches them within seconds. It also sends the node's calls
// through the proxies that CHAOS_ROUTES lists, as advertised=proxy, separated by commas, and makes
// its data directory, CHAOS_DIR, a faulty disk.
func miniature(t *tuning, options *storage.Options) {
	options.FS, t.convalescence = disktest.Faulty(os.Getenv("CHAOS_DIR")), time.Second
	options.ScrubEvery, options.ScrubPause = time.Second, 10*time.Millisecond
	t.snapshotBytes, t.lagBytes, t.keepForStalled = 512<<10, 128<<10, 256<<10
	options.SegmentBytes, options.CacheBytes = 128<<10, 256<<10

	routes := map[string]string{}
	for route := range strings.SplitSeq(os.Getenv("CHAOS_ROUTES"), ",") {
		advertised, proxy, _ := strings.Cut(route, "=")
		routes[advertised] = proxy
	}
	t.route = func(addr string) string { return routes[addr] }
}
