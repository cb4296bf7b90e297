package main

import (
	"bytes"
	"testing"
	"time"
)

func TestOnlyWaitsThatOverlapTheWorkCount(t *testing.T) {
	at := func(second int64) time.Time { return time.Unix(second, 0) }
	var watch stopwatch
	for i, c := range []struct {
		sent, confirmed int64
		longest         time.Duration
		final           bool
	}{
		{0, 99, 0, false},
		{99, 101, 2 * time.Second, false},
		{109, 114, 5 * time.Second, false},
		{111, 200, 5 * time.Second, true},
	} {
		watch.send(at(c.sent))
		watch.confirm(uint64(i+1), at(c.confirmed))
		if longest, final := watch.longest(at(100), at(110)); longest != c.longest || final != c.final {
			t.Errorf("after %+v it gives %v and %v", c, longest, final)
		}
	}
}

func TestFilesAreFilledToTheirLimit(t *testing.T) {
	const full = `{"s":[0,1,2]}`
	for limit, want := range map[int]string{len(full): full + ` {"s":[3]}`, len(full) - 1: `{"s":[0,1]} {"s":[2,3]}`} {
		if got := bytes.Join(pack("s", "%d", 4, limit), []byte(" ")); string(got) != want {
			t.Errorf("a limit of %d gives %s", limit, got)
		}
	}
}
