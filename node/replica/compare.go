package replica

import (
	"context"
	"encoding/json"
	"math/rand/v2"
	"slices"
	"time"

	"warren/cluster"
	"warren/fsm"
	"warren/proto/commandpb"
)

const (
	// The leader asks for the next digest after compareInterval. After a costly one it waits
	// restFactor times as long as that took, up to longestRest.
	compareInterval, restFactor = 5 * time.Second, 250
	longestRest                 = 5 * time.Minute

	digestTopic = "digest"
)

// comparer is what a Replica needs to compare its state with the other members'.
type comparer struct {
	excerpts chan excerpt // Holds one. While that waits, the node takes no part in later rounds.
	outvoted chan verdict // Holds the first.
	tally    tally
}

type excerpt struct {
	fsm.Excerpt
	round
}

// opinion is a node's digest, which it sends to get another's in return.
type opinion struct {
	Round  roundID
	Node   string
	Digest fsm.Digest
}

// DiffersFrom returns the names of the members whose state has been found to differ from this node's.
func (r *Replica) DiffersFrom() []string {
	return r.comparer.tally.differing(r.group.Status().Members)
}

// DigestsCompared returns how many digests of other members this process has compared with its own.
func (r *Replica) DigestsCompared() uint64 { return r.comparer.tally.count() }

// takeExcerpt does what the entry just applied asks for. A node without a session is replaying
// or catching up, and the others have long forgotten the round.
func (r applier) takeExcerpt(part *commandpb.Compare) {
	if _, err := r.Session(); err != nil || len(r.comparer.excerpts) > 0 {
		return
	}
	r.mu.Lock() // Sharing its memory changes the machine.
	defer r.mu.Unlock()
	e := r.machine.Excerpt(part)
	r.comparer.excerpts <- excerpt{e, round{roundID{r.index, part.GetToken()}, part.GetFrom(), e.Next()}}
}

// compareStates hashes this node's excerpts and, while it leads, asks for them. It returns when
// ctx ends, or the node has been outvoted.
func (r *Replica) compareStates(ctx context.Context) error {
	var progress sweep
	due := time.NewTimer(compareInterval)
	defer due.Stop()
	for {
		select {
		case <-due.C:
			due.Reset(compareInterval)
			r.proposeComparison(&progress)
		case e := <-r.comparer.excerpts:
			began := time.Now()
			digest, err := e.Digest()
			due.Reset(min(max(compareInterval, restFactor*time.Since(began)), longestRest))
			if err != nil {
				r.config.Logger.Error("cannot take a digest of the state", "error", err)
				continue
			}
			progress.advance(e.round)
			r.exchange(ctx, e.round, digest)
		case v := <-r.comparer.outvoted:
			return r.markDiverged(v)
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

func (r *Replica) proposeComparison(progress *sweep) {
	status := r.group.Status()
	if _, err := r.Session(); err != nil || !status.Leading || len(status.Members) < 2 || !r.Features().Digests {
		return
	}
	var applied uint64
	var epochs []fsm.EpochInfo
	r.View(func(m *fsm.Machine) { applied, epochs = r.index, m.Epochs() })
	if slices.ContainsFunc(epochs, func(e fsm.EpochInfo) bool {
		return e.NodeID != r.group.ID() && !r.comparer.tally.heard(progress.last.roundID, e.NodeID)
	}) {
		progress.spoil()
	}
	if !progress.covers(applied) {
		part := &commandpb.Compare{Token: rand.Uint64(), From: progress.last.next, Room: excerptRoom}
		r.proposeDuty(&commandpb.Control{Kind: &commandpb.Control_Compare{Compare: part}})
	}
}

// exchange swaps digests with the members that have theirs. The others will ask in their turn.
func (r *Replica) exchange(ctx context.Context, round round, own fsm.Digest) {
	r.comparer.tally.begin(round, own)
	question, _ := json.Marshal(opinion{round.roundID, r.group.ID(), own}) // It has nothing that could fail.
	peers := slices.DeleteFunc(r.group.Status().Members, func(m cluster.Member) bool { return m.ID == r.group.ID() })
	for _, answer := range askAll(ctx, r, peers, digestTopic, question, func(_ cluster.Member, answer []byte, _ error) []byte { return answer }) {
		r.hear(answer)
	}
}

func (r *Replica) answerDigest(question []byte) []byte {
	own, ok := r.hear(question)
	if !ok {
		return nil
	}
	answer, _ := json.Marshal(own)
	return answer
}

// hear takes in another member's opinion, and returns this node's if it has one of that round.
func (r *Replica) hear(message []byte) (own opinion, ok bool) {
	var theirs opinion
	if json.Unmarshal(message, &theirs) != nil {
		return own, false
	}
	v, ok := r.comparer.tally.add(theirs, r.group.Status().Members)
	switch {
	case v.newlyDiffers:
		r.config.Logger.Error("a member's state differs from this node's; see 'Replicas that differ' in the manual", "member", v.member, "entry", v.index)
	case v.agreesAgain:
		r.config.Logger.Info("a member's state agrees with this node's again", "member", v.member)
	}
	if v.outvotedBy != nil {
		select {
		case r.comparer.outvoted <- v:
		default:
		}
	}
	return opinion{theirs.Round, r.group.ID(), v.own}, ok
}
