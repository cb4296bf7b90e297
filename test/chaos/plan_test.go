package chaos

import (
	"math/rand/v2"
	"time"
)

// round is one or two faults, which strike a healthy cluster and end together.
type round struct {
	seed   uint64 // For its choice of victims.
	faults []fault
}

type fault struct {
	*kind
	lasts time.Duration // Until the next fault, or the end of the round.
}

// draw returns the rounds for a seed, which have count faults in all.
func draw(seed uint64, count int) (plan []round) {
	random := rand.New(rand.NewPCG(seed, 0))
	for count > 0 {
		r := round{seed: random.Uint64(), faults: []fault{drawFault(random, kinds)}}
		if count > 1 && random.IntN(2) == 0 {
			r.faults[0].lasts = time.Duration(random.Float64() * random.Float64() * float64(r.faults[0].lasts))
			r.faults = append(r.faults, drawFault(random, passing))
		}
		plan, count = append(plan, r), count-len(r.faults)
	}
	return plan
}

// drawFault spreads durations over the broker's timers: an election follows one second of
// silence, an ended epoch three, and closed clients ten.
func drawFault(random *rand.Rand, from []*kind) fault {
	k := from[random.IntN(len(from))]
	var low, high time.Duration
	switch chance := random.IntN(100); {
	case chance < 2:
		low, high = 10*time.Second, 12*time.Second
	case chance < 15:
		low, high = 3*time.Second, 5*time.Second
	case chance < 70 && k.silent:
		low, high = time.Second, 2500*time.Millisecond
	default:
		high = time.Second
	}
	return fault{k, low + time.Duration(random.Int64N(int64(high-low)))}
}

// script returns a round for each kind, long enough for an election.
func script(kinds ...*kind) (plan []round) {
	for i, k := range kinds {
		f := fault{k, 200 * time.Millisecond}
		if k.silent {
			f.lasts = 2 * time.Second
		}
		plan = append(plan, round{uint64(i), []fault{f}})
	}
	return plan
}
