package storage

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/hashicorp/raft"

	"warren/cluster/storage/disk"
	"warren/cluster/storage/disk/disktest"
)

// The sample store has a file of every kind. testdata/format1 holds it as that format wrote it.
const sampleSegment, sampleSnapshot, sampleLast, sampleSize = 600, 30, 40, 100

var sampleLive = everyNth(5, sampleSnapshot, 10, 30)

func writeSample(t *testing.T, s *Store) {
	fill(t, s, sampleSnapshot, sampleSize)
	compact(t, s, sampleLive)
	fill(t, s, sampleLast-sampleSnapshot, sampleSize)
}

// readSample reads all that the sample store should hold.
func readSample(s *Store) error {
	for index := uint64(sampleSnapshot); index <= sampleLast; index++ {
		var got raft.Log
		if err := s.Log().GetLog(index, &got); err != nil {
			return err
		} else if !sameEntry(&got, entryOf(index, 1, sampleSize)) {
			return fmt.Errorf("entry %d differs", index)
		}
	}
	return errors.Join(checkSpans(s, sampleLive), checkState(s), s.Backup(io.Discard))
}

func wantDamage(t *testing.T, err error, name, what string) {
	t.Helper()
	if damage := new(DamageError); !errors.As(err, &damage) || filepath.Base(damage.File) != name {
		t.Fatalf("%s %s: got %v", name, what, err)
	}
}

func TestDamageInEveryFileIsNamed(t *testing.T) {
	sample := disktest.New()
	s, err := openBare(sample, sampleSegment)
	must(t, err)
	writeSample(t, s)
	// How many bytes of each file matter, which is all but padding.
	used := map[string]int64{s.current.Snapshot.ID: s.current.Snapshot.FileBytes}
	for _, seg := range s.current.Segments {
		used[seg.Name] = seg.file.length.Load()
		if !seg.Sealed {
			used[seg.Name] = seg.Size
		}
	}
	for _, name := range []string{manifestName, highWaterName} {
		f, err := sample.Open(name)
		must(t, err)
		size, _ := f.Size()
		used[name] = size
	}
	if !s.current.Segments[0].isPack() || len(used) < 6 {
		t.Fatalf("the sample lacks a kind of file: %v", used)
	}
	for name, size := range used {
		try := func(what string, harm func(disk.FS, disk.File) error) {
			fs := sample.Clone()
			f, _ := fs.Open(name)
			must(t, harm(fs, f))
			s, err := openBare(fs, sampleSegment)
			if err == nil {
				err = readSample(s)
			}
			wantDamage(t, err, name, what)
		}
		try("removed", func(fs disk.FS, _ disk.File) error { return fs.Remove(name) })
		for at := range size {
			try(fmt.Sprint("flipped at ", at), func(_ disk.FS, f disk.File) error { return flip(f, at) })
			if at%7 == 0 || at == size-1 {
				try(fmt.Sprint("cut at ", at), func(_ disk.FS, f disk.File) error { return f.Truncate(at) })
			}
		}
	}
}

func flip(f disk.File, at int64) error {
	b := make([]byte, 1)
	_, readErr := f.ReadAt(b, at)
	b[0] ^= 1 << (at % 8)
	_, err := f.WriteAt(b, at)
	return errors.Join(readErr, err)
}

func TestDamageFoundWhileRunningIsFatal(t *testing.T) {
	dir, fatal := t.TempDir(), make(chan error, 1)
	s := open(t, dir, Options{CacheBytes: 1, OnFatal: func(err error) { fatal <- err }})
	fill(t, s, 2, 100)
	seg := s.manifest().Segments[0]
	must(t, flip(seg.file, 60))
	_, err := s.Read(Ref{Index: 1, Size: 100})
	wantDamage(t, err, seg.Name, "read")
	wantDamage(t, <-fatal, seg.Name, "reported")
	wantDamage(t, s.Log().StoreLog(entryOf(3, 1, 1)), seg.Name, "appended to")
}

func TestDamagedVotesAreNeverMisread(t *testing.T) {
	dir := t.TempDir()
	path := filepath.Join(dir, votesName)
	s := open(t, dir, Options{})
	must(t, errors.Join(s.Stable().SetUint64([]byte(currentTermKey), 6), s.Stable().SetUint64([]byte(currentTermKey), 7), s.Close()))
	whole, err := os.ReadFile(path)
	must(t, err)
	refused := 0
	try := func(what string, content []byte) {
		must(t, os.WriteFile(path, content, 0o600))
		s := newStore(dir, Options{})
		defer func() { must(t, s.closeFiles()) }()
		if err := s.openVotes(false); err != nil {
			wantDamage(t, err, votesName, what)
			refused++
		} else if term, err := s.Stable().GetUint64([]byte(currentTermKey)); term != 7 {
			t.Fatalf("%s: term %d, %v", what, term, err)
		}
	}
	for page := 0; page < len(whole); page += os.Getpagesize() {
		try(fmt.Sprint("cut at ", page), whole[:page])
		for at := page; at < page+200 && slices.Max(whole[page:page+16]) > 0; at += 5 {
			flipped := slices.Clone(whole)
			flipped[at] ^= 1 << (at % 8)
			try(fmt.Sprint("flipped at ", at), flipped)
		}
	}
	if refused == 0 {
		t.Fatal("no damage reached the record")
	}
	must(t, os.Remove(path))
	_, err = Open(dir, Options{})
	wantDamage(t, err, votesName, "removed")
}

func TestFirstFormatStillOpens(t *testing.T) {
	dir := t.TempDir()
	must(t, os.CopyFS(dir, os.DirFS("testdata/format1")))
	s := open(t, dir, Options{})
	must(t, readSample(s))
	term, _ := s.Stable().GetUint64([]byte(currentTermKey))
	if id := s.Identity(); id.ClusterID != "sample" || id.NodeID == "" || term != 1 {
		t.Fatalf("identity %+v in term %d", id, term)
	}

	backup, err := os.Open("testdata/format1.backup")
	must(t, err)
	s = open(t, t.TempDir(), Options{})
	must(t, errors.Join(s.Seed(backup, raft.Configuration{}), backup.Close()))
	must(t, errors.Join(checkSpans(s, sampleLive), checkState(s)))
}
