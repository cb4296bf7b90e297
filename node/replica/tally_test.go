package replica

import (
	"slices"
	"strings"
	"testing"

	"warren/cluster"
	"warren/fsm"
)

// membersOf makes a member of each letter, and a voter of each capital.
func membersOf(letters string) (members []cluster.Member) {
	for name := range strings.SplitSeq(letters, "") {
		members = append(members, cluster.Member{ID: name, Name: name, Voter: name == strings.ToUpper(name)})
	}
	return members
}

func TestOnlyAMajorityOfAllVotersOutvotesANode(t *testing.T) {
	this := roundID{Index: 7, Token: 1}
	said := func(node string, digest byte) opinion { return opinion{this, node, fsm.Digest{digest}} }
	// The first member is this node, and its digest is 1.
	for name, c := range map[string]struct {
		members             string
		opinions            []opinion
		differs, outvotedBy string
	}{
		"all agree":            {"ABC", []opinion{said("B", 1), said("C", 1)}, "", ""},
		"two against one":      {"ABC", []opinion{said("B", 2), said("C", 2)}, "BC", "BC"},
		"another is wrong":     {"ABC", []opinion{said("B", 1), said("C", 2)}, "C", ""},
		"the third is down":    {"ABC", []opinion{said("B", 2)}, "B", ""},
		"one speaks twice":     {"ABC", []opinion{said("B", 2), said("B", 2)}, "B", ""},
		"three digests":        {"ABC", []opinion{said("B", 2), said("C", 3)}, "BC", ""},
		"two nodes":            {"AB", []opinion{said("B", 2)}, "B", ""},
		"half of four":         {"ABCD", []opinion{said("B", 2), said("C", 2)}, "BC", ""},
		"two of five":          {"ABCDE", []opinion{said("B", 2), said("C", 2)}, "BC", ""},
		"three of five":        {"ABCDE", []opinion{said("B", 2), said("E", 1), said("C", 2), said("D", 2)}, "BCD", "BCD"},
		"learners do not vote": {"ABCde", []opinion{said("B", 2), said("d", 2), said("e", 2)}, "Bde", ""},
		"a learner is wrong":   {"aBCD", []opinion{said("B", 2), said("C", 2)}, "BC", "BC"},
		"a former member":      {"ABC", []opinion{said("B", 2), said("X", 2)}, "B", ""},
		"another index":        {"ABC", []opinion{said("B", 2), {roundID{8, 1}, "C", fsm.Digest{2}}}, "B", ""},
		"another cluster":      {"ABC", []opinion{said("B", 2), {roundID{7, 9}, "C", fsm.Digest{2}}}, "B", ""},
		"no digest is zero":    {"ABC", []opinion{said("B", 0)}, "B", ""},
	} {
		var tally tally
		var outvotedBy []string
		tally.begin(round{roundID: this}, fsm.Digest{1})
		for _, o := range c.opinions {
			v, _ := tally.add(o, membersOf(c.members))
			outvotedBy = append(outvotedBy, v.outvotedBy...)
		}
		if differs := tally.differing(membersOf(c.members)); strings.Join(differs, "") != c.differs || strings.Join(outvotedBy, "") != c.outvotedBy {
			t.Errorf("%s: differs from %v and is outvoted by %v; want %q and %q", name, differs, outvotedBy, c.differs, c.outvotedBy)
		}
	}
}

func TestAnOldRoundIsForgotten(t *testing.T) {
	var tally tally
	for index := range uint64(keptRounds + 1) {
		tally.begin(round{roundID: roundID{Index: index}}, fsm.Digest{1})
	}
	for index, want := range []bool{false, true} {
		if _, ok := tally.add(opinion{roundID{Index: uint64(index)}, "B", fsm.Digest{1}}, membersOf("AB")); ok != want {
			t.Errorf("round %d is known: %v", index, ok)
		}
	}
}

// between returns the round of an entry. Position 0 is the start or the end.
func between(index, from, next uint64) round {
	position := func(n uint64) []uint64 { return slices.DeleteFunc([]uint64{n}, func(n uint64) bool { return n == 0 }) }
	return round{roundID{Index: index}, position(from), position(next)}
}

func TestADifferenceLastsUntilTheWholeStateHasAgreed(t *testing.T) {
	var tally tally
	for _, step := range []struct {
		round
		digest  byte
		differs bool
	}{
		{between(2, 0, 1), 2, true},
		{between(1, 0, 0), 1, true}, // It is late, and from before the difference.
		{between(3, 1, 0), 1, true},
		{between(4, 0, 1), 1, true},
		{between(6, 2, 0), 1, true}, // The round before it was missed.
		{between(7, 0, 1), 1, true},
		{between(8, 1, 0), 1, false},
	} {
		tally.begin(step.round, fsm.Digest{1})
		v, _ := tally.add(opinion{step.roundID, "B", fsm.Digest{step.digest}}, membersOf("AB"))
		if differs := len(tally.differing(membersOf("AB"))) > 0; differs != step.differs || v.agreesAgain == differs {
			t.Fatalf("after entry %d the nodes differ: %v; the verdict is %+v", step.Index, differs, v)
		}
	}
}

func TestASweepCoversOnlyAStateThatStoodStill(t *testing.T) {
	for name, c := range map[string]struct {
		rounds  []round
		applied uint64
		covers  bool
	}{
		"no round":          {nil, 5, false},
		"a small state":     {[]round{between(5, 0, 0)}, 5, true},
		"changed since":     {[]round{between(5, 0, 0)}, 6, false},
		"halfway":           {[]round{between(5, 0, 1)}, 5, false},
		"in three rounds":   {[]round{between(5, 0, 1), between(6, 1, 2), between(7, 2, 0)}, 7, true},
		"changed meanwhile": {[]round{between(4, 0, 1), between(6, 1, 2), between(7, 2, 0)}, 7, false},
		"without its start": {[]round{between(6, 1, 2), between(7, 2, 0)}, 7, false},
		"with a gap":        {[]round{between(6, 0, 1), between(7, 2, 0)}, 7, false},
	} {
		var s sweep
		for _, r := range c.rounds {
			s.advance(r)
		}
		if s.covers(c.applied) != c.covers {
			t.Errorf("%s: got %v", name, !c.covers)
		}
	}
}
