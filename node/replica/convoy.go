package replica

import "time"

const (
	// maxConvoyWait is the longest that commands wait for the rest of their convoy.
	maxConvoyWait = 2 * time.Millisecond
	// promptTimes is how often in a row a client must have been prompt to be waited for.
	promptTimes = 3
)

// convoy lets clients that wait for each answer share their commits: workers with prefetch 1,
// publishers that await every confirm, callers of an RPC. Left alone, the first to come back
// would take a commit for itself, and the rest would wait that out before theirs began.
//
// So a small batch waits for those just answered, if they usually come back in less time than
// a commit takes. The batcher's lock guards it.
type convoy struct {
	patience time.Duration
	number   uint64 // Changes when the stragglers are given up on.
	awaited  int
	leaves   time.Time
}

// habit is how promptly a client reacts to answers.
type habit struct {
	answered  time.Time // Zero once it has come back.
	streak    int
	awaitedBy uint64 // A convoy's number, plus one.
}

func (c *convoy) committed(latency time.Duration) { c.patience = min(latency, maxConvoyWait) }

func (c *convoy) answered(h *habit) {
	if !h.answered.IsZero() {
		return
	}
	if h.answered = time.Now(); h.streak < promptTimes {
		return
	}
	if c.wait() == 0 {
		c.leaves = h.answered.Add(c.patience)
	}
	c.awaited++
	h.awaitedBy = c.number + 1
}

func (c *convoy) returned(h *habit) {
	if h.answered.IsZero() {
		return
	}
	if h.awaitedBy == c.number+1 {
		c.awaited--
	}
	streak := 0
	if time.Since(h.answered) < c.patience {
		streak = min(h.streak+1, promptTimes)
	}
	*h = habit{streak: streak}
}

// wait returns how much longer the stragglers are awaited, if there are any.
func (c *convoy) wait() time.Duration {
	if c.awaited == 0 {
		return 0
	}
	if left := time.Until(c.leaves); left > 0 {
		return left
	}
	c.number, c.awaited = c.number+1, 0
	return 0
}
