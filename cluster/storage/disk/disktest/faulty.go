package disktest

import (
	"io/fs"
	"os"
	"strings"
	"sync/atomic"
	"syscall"
	"time"

	"warren/cluster/storage/disk"
)

// Fault is what a Faulty disk can suffer.
type Fault string

// The faults.
const (
	None        Fault = ""
	HungSyncs   Fault = "hung syncs" // Of log segments, so that other operations go on succeeding.
	HungWrites  Fault = "hung writes"
	HungReads   Fault = "hung reads"
	SlowSyncs   Fault = "slow syncs" // Each takes 300 ms.
	FailedSyncs Fault = "failed syncs"
	Full        Fault = "full" // The directory cannot grow beyond its size at the time.
)

func controlFile(dir string) string { return dir + ".fault" }

// Inflict gives the fault to the Faulty disk of a directory, in place of any other.
func (f Fault) Inflict(dir string) error {
	control := controlFile(dir)
	if err := os.WriteFile(control+".new", []byte(f), 0o600); err != nil {
		return err
	}
	return os.Rename(control+".new", control)
}

// Faulty returns a real directory whose faults another process chooses, through a file beside it.
// It is for builds that tests patch, and polls for as long as the process lives.
func Faulty(dir string) disk.FS {
	d := &faulty{Dir: disk.Dir(dir)}
	d.poll()
	go func() {
		for range time.Tick(20 * time.Millisecond) {
			d.poll()
		}
	}()
	return disk.Observe(d, Hook(d.suffer))
}

type faulty struct {
	disk.Dir
	fault    atomic.Value
	capacity atomic.Int64
}

func (d *faulty) has(f Fault) bool { return d.fault.Load() == f }

func (d *faulty) poll() {
	text, _ := os.ReadFile(controlFile(string(d.Dir)))
	if Fault(text) == Full && !d.has(Full) {
		d.capacity.Store(d.used())
	}
	d.fault.Store(Fault(text))
}

func (d *faulty) suffer(op disk.Op, name string) error {
	for op == disk.Read && d.has(HungReads) || op == disk.Write && d.has(HungWrites) ||
		op == disk.Sync && d.has(HungSyncs) && strings.HasSuffix(name, ".log") {
		time.Sleep(5 * time.Millisecond)
	}
	switch {
	case op == disk.Sync && d.has(SlowSyncs):
		time.Sleep(300 * time.Millisecond)
	case op == disk.Sync && d.has(FailedSyncs):
		return &fs.PathError{Op: "sync", Path: name, Err: syscall.EIO}
	}
	return nil
}

func (d *faulty) used() (bytes int64) {
	entries, _ := os.ReadDir(string(d.Dir))
	for _, entry := range entries {
		if info, err := entry.Info(); err == nil {
			bytes += info.Size()
		}
	}
	return bytes
}

func (d *faulty) Create(name string) (disk.File, error) { return d.open(name, d.Dir.Create) }
func (d *faulty) Open(name string) (disk.File, error)   { return d.open(name, d.Dir.Open) }

func (d *faulty) open(name string, how func(string) (disk.File, error)) (disk.File, error) {
	f, err := how(name)
	return boundedFile{f, name, d}, err
}

type boundedFile struct {
	disk.File
	name string
	disk *faulty
}

func (f boundedFile) checkRoom(end int64) error {
	if !f.disk.has(Full) {
		return nil
	}
	size, err := f.Size()
	if err == nil && end > size && f.disk.used()+end-size > f.disk.capacity.Load() {
		return &fs.PathError{Op: "write", Path: f.name, Err: syscall.ENOSPC}
	}
	return err
}

func (f boundedFile) WriteAt(b []byte, at int64) (int, error) {
	if err := f.checkRoom(at + int64(len(b))); err != nil {
		return 0, err
	}
	return f.File.WriteAt(b, at)
}

func (f boundedFile) Allocate(at, size int64) error {
	if err := f.checkRoom(at + size); err != nil {
		return err
	}
	return f.File.Allocate(at, size)
}
