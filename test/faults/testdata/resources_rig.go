package resources

import (
	"os"
	"strconv"

	"github.com/shirou/gopsutil/v4/disk"
)

// riggedDisk gives the data directory a disk of its own, of RIG_DISK bytes.
func riggedDisk(dir string) (*disk.UsageStat, error) {
	free, err := strconv.ParseInt(os.Getenv("RIG_DISK"), 10, 64)
	if err != nil {
		return disk.Usage(dir)
	}
	files, err := os.ReadDir(dir)
	for _, file := range files {
		if info, err := file.Info(); err == nil {
			free -= info.Size()
		}
	}
	return &disk.UsageStat{Free: uint64(max(free, 0))}, err
}
