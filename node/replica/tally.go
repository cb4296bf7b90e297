package replica

import (
	"slices"
	"sync"

	"warren/cluster"
	"warren/fsm"
)

// keptRounds is how many rounds a member may lag and still have its digests compared.
const keptRounds = 16

// tally holds the digests of the latest rounds, and what follows from them. The zero value is
// ready for use.
type tally struct {
	mu          sync.Mutex
	polls       []*poll
	differences map[string]difference // By node ID.
	compared    uint64
}

type poll struct {
	round
	own    fsm.Digest
	others map[string]fsm.Digest // By node ID.
}

// difference lasts until later rounds, from the start of the state to its end, have all agreed.
type difference struct {
	index    uint64
	agreedTo []uint64
}

// verdict is what one member's digest has shown.
type verdict struct {
	member string
	index  uint64
	own    fsm.Digest

	newlyDiffers, agreesAgain bool
	// outvotedBy names a majority of all voters that agree on another digest, if there is one.
	outvotedBy []string
}

func (t *tally) begin(r round, own fsm.Digest) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.polls = append(t.polls[max(len(t.polls)+1-keptRounds, 0):], &poll{r, own, map[string]fsm.Digest{}})
}

func (t *tally) find(id roundID) *poll {
	if i := slices.IndexFunc(t.polls, func(p *poll) bool { return p.roundID == id }); i >= 0 {
		return t.polls[i]
	}
	return nil
}

// add counts an opinion, unless it is of no member or of a round of which this node has no digest.
func (t *tally) add(o opinion, members []cluster.Member) (v verdict, ok bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	p, at := t.find(o.Round), slices.IndexFunc(members, func(m cluster.Member) bool { return m.ID == o.Node })
	if p == nil || at < 0 {
		return v, false
	}
	v = verdict{member: members[at].Name, index: p.Index, own: p.own}
	if _, again := p.others[o.Node]; again {
		return v, true
	}
	p.others[o.Node] = o.Digest
	t.compared++
	if o.Digest == p.own {
		v.agreesAgain = t.noteAgreement(o.Node, p.round)
	} else {
		v.newlyDiffers, v.outvotedBy = t.noteDifference(o.Node, p.round), p.majorityFor(o.Digest, members)
	}
	return v, true
}

func (t *tally) noteDifference(node string, r round) (first bool) {
	if t.differences == nil {
		t.differences = map[string]difference{}
	}
	d, known := t.differences[node]
	t.differences[node] = difference{index: max(d.index, r.Index)}
	return !known
}

func (t *tally) noteAgreement(node string, r round) (resolved bool) {
	d, known := t.differences[node]
	if !known || r.Index < d.index || !r.continues(d.agreedTo) {
		return false
	}
	if len(r.next) > 0 {
		t.differences[node] = difference{d.index, r.next}
		return false
	}
	delete(t.differences, node)
	return true
}

// majorityFor counts against all voters, whether or not they have answered.
func (p *poll) majorityFor(digest fsm.Digest, members []cluster.Member) (names []string) {
	voters := 0
	for _, m := range members {
		if !m.Voter {
			continue
		}
		voters++
		if theirs, heard := p.others[m.ID]; heard && theirs == digest {
			names = append(names, m.Name)
		}
	}
	if len(names) <= voters/2 {
		return nil
	}
	return names
}

func (t *tally) heard(id roundID, node string) (heard bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if p := t.find(id); p != nil {
		_, heard = p.others[node]
	}
	return heard
}

// differing leaves out a node that has been rebuilt, which has a new ID.
func (t *tally) differing(members []cluster.Member) []string {
	t.mu.Lock()
	defer t.mu.Unlock()
	names := []string{}
	for _, m := range members {
		if _, differs := t.differences[m.ID]; differs {
			names = append(names, m.Name)
		}
	}
	return names
}

func (t *tally) count() uint64 {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.compared
}
