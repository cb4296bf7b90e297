package pattern

import (
	"slices"
	"unicode"

	"github.com/grafana/regexp/syntax"

	"warren/fsm/frozen"
)

// The parser asks the toolchain which characters are cases of one another, even without (?i), and
// the answer shapes its tree. So each character that has gained a case since Unicode 15.0 trades
// places with a surrogate, which never will, while the parser runs.

const firstSurrogate = 0xd800

// newlyCased is in order. The first trades places with the first surrogate, and so on.
var newlyCased = findNewlyCased()

func findNewlyCased() (found []rune) {
	const planesWithCase = 2 << 16
	if unicode.Version == frozen.UnicodeVersion {
		return nil
	}
	for r := range rune(planesWithCase) {
		if unicode.SimpleFold(r) != r && frozen.NextCase(r) == r {
			found = append(found, r)
		}
	}
	return found
}

// trade is its own inverse.
func trade(r rune) rune {
	if i, found := slices.BinarySearch(newlyCased, r); found {
		return firstSurrogate + rune(i)
	}
	if i := int(r - firstSurrogate); i >= 0 && i < len(newlyCased) {
		return newlyCased[i]
	}
	return r
}

func tradeAll(set *frozen.Set) {
	for i, r := range newlyCased {
		if standIn := firstSurrogate + rune(i); set.Has(r) != set.Has(standIn) {
			set.Flip(r, r)
			set.Flip(standIn, standIn)
		}
	}
}

// tradeBack gives a parsed tree the characters of its source.
func tradeBack(re *syntax.Regexp) {
	for _, sub := range re.Sub {
		tradeBack(sub)
	}
	switch re.Op {
	case syntax.OpLiteral:
		for i, r := range re.Rune {
			re.Rune[i] = trade(r)
		}
	case syntax.OpCharClass:
		set := members(re)
		tradeAll(&set)
		re.Rune = make([]rune, 0, len(set))
		for first, last := range set.Runs() {
			re.Rune = append(re.Rune, first, last)
		}
	}
}

func members(class *syntax.Regexp) (set frozen.Set) {
	for run := range slices.Chunk(class.Rune, 2) {
		set.Add(run[0], run[1])
	}
	return set
}

// ignoresCase reports whether an instruction for one character is under (?i).
func ignoresCase(inst *syntax.Inst) bool { return syntax.Flags(inst.Arg)&syntax.FoldCase != 0 }

func takesOnlyOne(inst *syntax.Inst) bool {
	return len(inst.Rune) == 1 && (!ignoresCase(inst) || frozen.NextCase(inst.Rune[0]) == inst.Rune[0])
}

// takes reports whether an instruction that reads a character goes on after this one.
func takes(inst *syntax.Inst, r rune) bool {
	if len(inst.Rune) != 1 {
		return inst.MatchRunePos(r) >= 0
	}
	letter := inst.Rune[0]
	if r == letter || !ignoresCase(inst) {
		return r == letter
	}
	if r <= unicode.MaxASCII { // The parser keeps a letter's lowest case, which in ASCII is the capital.
		return r >= 'a' && r <= 'z' && r-'a' == letter-'A'
	}
	other := frozen.NextCase(letter)
	for other != letter && other != r {
		other = frozen.NextCase(other)
	}
	return other == r
}
