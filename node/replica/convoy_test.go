package replica

import (
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"warren/fsm/command"
)

const commitTime = time.Millisecond

// workers are clients that each send one command and wait for its answer.
type workers struct {
	*recorder
	sources []*Source
	done    int // Batches applied.
}

func startWorkers(t *testing.T, count int) *workers {
	w := &workers{recorder: newRecorder(t)}
	for h := range command.Handle(count) {
		w.sources = append(w.sources, w.source())
		w.send(h)
	}
	return w
}

// awaitedWorkers have proved prompt, and have just been answered.
func awaitedWorkers(t *testing.T, count int) *workers {
	w := startWorkers(t, count)
	w.work(10, commitTime/10)
	w.commit()
	return w
}

func (w *workers) send(h command.Handle) { w.sources[h].Relay(commands(10, h)) }

// commit applies the oldest batch, and returns those whom it answers.
func (w *workers) commit() []command.Handle {
	time.Sleep(commitTime)
	answered := w.handles(w.done)
	for _, h := range answered {
		w.sources[h].Answered()
	}
	w.done++
	w.batcher.applied(uint64(w.done), 0, 10, 0)
	return answered
}

// work has each worker come back that long after the one before, and returns the last batch applied.
func (w *workers) work(rounds int, gap time.Duration) (last []command.Handle) {
	for range rounds {
		last = w.commit()
		for _, h := range last {
			time.Sleep(gap)
			w.send(h)
		}
	}
	return last
}

func TestPromptClientsComeToShareEachCommit(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := startWorkers(t, 4)
		if last := w.work(10, commitTime/10); len(last) != 4 {
			t.Errorf("a batch holds only %v", last)
		}
	})
}

func TestNobodyWaitsForASlowClient(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := startWorkers(t, 1)
		w.work(10, 2*commitTime)
		w.commit()
		if w.source().Submit(commands(10, 9)); len(w.batches) != w.done+1 {
			t.Error("a command was held back")
		}
	})
}

func TestAConvoyLeavesWithoutAStragglerAndWaitsForItOnlyOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := awaitedWorkers(t, 2)
		w.send(0)
		w.batcher.mu.Lock() // The convoy's timer runs.
		early := len(w.batches) > w.done
		w.batcher.mu.Unlock()
		if early {
			t.Fatal("the convoy did not wait")
		}
		time.Sleep(commitTime)
		if synctest.Wait(); len(w.batches) == w.done || !slices.Equal(w.handles(w.done), []command.Handle{0}) {
			t.Fatal("the convoy did not leave")
		}
		w.sources[1].Answered()
		w.commit()
		if w.send(0); len(w.batches) == w.done {
			t.Error("the next convoy waits for the straggler too")
		}
	})
}

func TestTheNodesOwnCommandsRideWithTheClients(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := awaitedWorkers(t, 1)
		w.sources[0].Submit(commands(10, 7))
		if w.send(0); !slices.Equal(w.handles(w.done), []command.Handle{7, 0}) {
			t.Errorf("the batch holds %v", w.handles(w.done))
		}
	})
}

func TestAHeavyLoadWaitsForNobody(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := awaitedWorkers(t, 2)
		if w.sources[0].Relay(commands(w.batcher.sizer.lightLoad(), 0)); len(w.batches) == w.done {
			t.Error("it was held back")
		}
	})
}
