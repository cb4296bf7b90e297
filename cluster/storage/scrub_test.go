package storage

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"warren/cluster/storage/disk"
	"warren/cluster/storage/disk/disktest"
)

func quickScrubber(t *testing.T, fs disk.FS, segmentBytes int64) *scrubber {
	s, err := openBare(fs, segmentBytes)
	must(t, err)
	s.options.ScrubPause = 0
	return s.newScrubber()
}

func sealedFiles(s *Store) (lengths map[string]int64) {
	lengths = map[string]int64{}
	for f := range s.current.files() {
		if f != s.tail.seg.file {
			lengths[f.name] = f.length.Load()
		}
	}
	return lengths
}

func TestScrubbingFindsDamageThatTheCacheHides(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		sample := disktest.New()
		c := quickScrubber(t, sample, sampleSegment)
		writeSample(t, c.Store)
		for name, length := range sealedFiles(c.Store) {
			for at := int64(0); at < length; at += 13 {
				fs := sample.Clone()
				c := quickScrubber(t, fs, sampleSegment)
				fs.Rot(name, at)
				must(t, readSample(c.Store))
				c.pass()
				wantDamage(t, c.stopped(), name, fmt.Sprint("rotten at ", at))
			}
		}
		c.pass()
		if must(t, c.stopped()); c.Scrubbed().IsZero() {
			t.Error("no pass is recorded")
		}
	})
}

func TestScrubbingIsPacedAndGoesOnWhereItStopped(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const readTime = 10 * time.Millisecond
		var read []string
		var busy time.Duration
		var c *scrubber
		stopAt := "no file"
		fs := disk.Observe(disktest.New(), disktest.Hook(func(op disk.Op, name string) error {
			if op == disk.Scan {
				time.Sleep(readTime)
				if read, busy = append(read, name), busy+readTime; name == stopAt {
					close(c.closing)
				}
			}
			return nil
		}))
		passReads := func(want ...*segment) {
			t.Helper()
			read, c = nil, quickScrubber(t, fs, 1<<20)
			c.pass()
			if !slices.EqualFunc(slices.Compact(read), want, func(name string, seg *segment) bool { return name == seg.Name }) {
				t.Fatalf("read %v, want %d files", read, len(want))
			}
			must(t, c.stopped())
		}
		c = quickScrubber(t, fs, 1<<20)
		fill(t, c.Store, 35, 110_000)
		sealed, began := c.current.Segments[:3], time.Now()

		stopAt = sealed[1].Name
		passReads(sealed[:2]...)
		if !c.Scrubbed().IsZero() {
			t.Error("half a pass counts as one")
		}
		stopAt = "no file"
		passReads(sealed[1:]...)
		finished := time.Now()
		if share := float64(busy) / float64(finished.Sub(began)); share > 0.015 {
			t.Errorf("it took %.3f of the disk's time", share)
		}

		time.Sleep(23 * time.Hour)
		if passReads(); !c.Scrubbed().Equal(finished) {
			t.Errorf("the last pass ended at %v, want %v", c.Scrubbed(), finished)
		}
		time.Sleep(time.Hour)
		passReads(sealed...)
	})
}

func TestScrubbingFollowsASegmentThatIsCutAndSealedAgain(t *testing.T) {
	c := quickScrubber(t, disktest.New(), 1<<20)
	fill(t, c.Store, 12, 110_000)
	name, buffer := c.current.Segments[0].Name, disk.Blocks(scrubBytes)
	var at scrubPlace
	done, err := c.step(name, &at, buffer)
	must(t, errors.Join(err, c.Log().DeleteRange(2, 12)))
	for fill(t, c.Store, 20, 70_001); !done; must(t, err) {
		done, err = c.step(name, &at, buffer)
	}
}

func TestScrubbingRunsByItselfOnARealDisk(t *testing.T) {
	fatal, began := make(chan error, 1), time.Now()
	s := open(t, t.TempDir(), Options{SegmentBytes: 10_000, ScrubEvery: time.Millisecond, ScrubPause: 1, OnFatal: func(err error) { fatal <- err }})
	fill(t, s, 3, 6000)
	eventually(t, "a pass has ended", func() bool { return s.Scrubbed().After(began) })
	seg := s.manifest().Segments[0]
	must(t, flip(seg.file, 9000))
	wantDamage(t, <-fatal, seg.Name, "flipped")
}

func TestAnUncachedReadEndsWithItsFile(t *testing.T) {
	dir := disk.Dir(t.TempDir())
	f, err := dir.Create("f")
	must(t, err)
	_, err = f.WriteAt(noise[:10_000], 0)
	must(t, errors.Join(err, f.Sync(), f.Evict(), f.Close()))
	b := disk.Blocks(4 * disk.BlockSize)
	if n, err := dir.ReadUncached("f", b, disk.BlockSize); !errors.Is(err, io.EOF) || !bytes.Equal(b[:n], noise[disk.BlockSize:10_000]) {
		t.Errorf("read %d bytes, with error %v", n, err)
	}
}
