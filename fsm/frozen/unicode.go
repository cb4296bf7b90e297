// Package frozen gives the state machine the answers that it would otherwise take from parts of
// Go's library that change between releases, as they were in the one that built Warren's first.
// Replicas then agree, whatever built them. To change a result of this package takes a new version
// of the machine.
package frozen

import (
	"slices"
	"strings"
	"unicode/utf8"
)

// steps is how the generated tables keep characters: as small distances from one to the next.
type steps []rune

// set reads each step as the distance to the next edge.
func (s steps) set() Set {
	edges := Set(slices.Clone(s))
	for i := 1; i < len(edges); i++ {
		edges[i] += edges[i-1]
	}
	return edges
}

// Class returns the characters that \p{name} stands for in a pattern, under (?i) if folded.
func Class(name string, folded bool) (_ Set, known bool) {
	name = strings.Map(func(r rune) rune {
		switch {
		case strings.ContainsRune("_- ", r):
			return -1
		case r < utf8.RuneSelf:
			return ToLower(r)
		}
		return r
	}, name)
	if short, ok := aliases[name]; ok {
		name = short
	}
	if wider, ok := foldedClasses[name]; ok && folded {
		return wider.set(), true
	}
	class, known := classes[name]
	return class.set(), known
}

var visible = []Set{classes["l"].set(), classes["m"].set(), classes["n"].set(), classes["p"].set(), classes["s"].set()}

func isPrint(r rune) bool {
	return r == ' ' || slices.ContainsFunc(visible, func(s Set) bool { return s.Has(r) })
}

// NextCase goes round the characters that (?i) takes for one another. One without case is its own next.
func NextCase(r rune) rune { return folds.of(r) }

// ToLower returns the lower case of a character.
func ToLower(r rune) rune { return lowers.of(r) }

// mapping takes each character to another, or to itself.
type mapping struct {
	from, to []rune // Those that change, in order.
}

// newMapping reads pairs: the distance to the next character that changes, and by how much it does.
func newMapping(pairs steps) *mapping {
	m, r := new(mapping), rune(0)
	for pair := range slices.Chunk(pairs, 2) {
		r += pair[0]
		m.from, m.to = append(m.from, r), append(m.to, r+pair[1])
	}
	return m
}

func (m *mapping) of(r rune) rune {
	if i, changes := slices.BinarySearch(m.from, r); changes {
		return m.to[i]
	}
	return r
}
