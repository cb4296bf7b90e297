package frozen

import (
	"iter"
	"slices"
	"unicode/utf8"
)

// Set is a set of characters. It lists, in order, the edges at which a run of members begins and
// those at which a run of others does.
type Set []rune

// edgesTo counts the edges up to and at a character.
func (s Set) edgesTo(r rune) int {
	count, _ := slices.BinarySearch(s, r+1)
	return count
}

// Has reports whether a character is a member.
func (s Set) Has(r rune) bool { return s.edgesTo(r)%2 == 1 }

// Runs yields the first and the last of each run of members.
func (s Set) Runs() iter.Seq2[rune, rune] {
	return func(yield func(first, last rune) bool) {
		for i := 0; i < len(s) && yield(s[i], s[i+1]-1); {
			i += 2
		}
	}
}

// Add makes members of a run of characters.
func (s *Set) Add(first, last rune) {
	from, to := s.edgesTo(first-1), s.edgesTo(last+1)
	edges := []rune{first, last + 1}
	*s = slices.Replace(*s, from, to, edges[from%2:2-to%2]...) // An end that touches a run is no edge.
}

// AddFolded makes members of a run of characters in all their cases.
func (s *Set) AddFolded(first, last rune) {
	s.Add(first, last)
	i, _ := slices.BinarySearch(folds.from, first)
	for ; i < len(folds.from) && folds.from[i] <= last; i++ {
		// A case inside the run has a turn of its own.
		for r := folds.to[i]; r < first || r > last; r = NextCase(r) {
			s.Add(r, r)
		}
	}
}

// Flip makes members of those in a run that are not, and the reverse.
func (s *Set) Flip(first, last rune) {
	for _, edge := range []rune{first, last + 1} {
		if i, found := slices.BinarySearch(*s, edge); found {
			*s = slices.Delete(*s, i, i+1)
		} else {
			*s = slices.Insert(*s, i, edge)
		}
	}
}

// Invert flips every character.
func (s *Set) Invert() { s.Flip(0, utf8.MaxRune) }
