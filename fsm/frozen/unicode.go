// Package frozen has what the state machine needs from those parts of Go's library that change
// between releases, as they were in the one that built Warren's first. Replicas then agree,
// whatever built them. To change a result of this package takes a new version of the machine.
package frozen

import (
	"math"
	"sort"
	"unicode"
)

// Cn is the code points that are not assigned.
var Cn = Categories["Cn"]

// SimpleFold is unicode.SimpleFold.
func SimpleFold(r rune) rune {
	if r >= 0 && r <= unicode.MaxASCII {
		return asciiFolds[r]
	}
	return folds.of(r)
}

// asciiFolds spares most names the search, which a match under (?i) makes for each character.
var asciiFolds = func() (all [unicode.MaxASCII + 1]rune) {
	for r := range all {
		all[r] = folds.of(rune(r))
	}
	return all
}()

// ToLower is unicode.ToLower.
func ToLower(r rune) rune { return lowers.of(r) }

func isPrint(r rune) bool {
	return r == ' ' || unicode.In(r, Categories["L"], Categories["M"], Categories["N"], Categories["P"], Categories["S"])
}

// mapping lists, in order, the characters that map to another.
type mapping []struct{ from, to rune }

func (m mapping) of(r rune) rune {
	if i := sort.Search(len(m), func(i int) bool { return m[i].from >= r }); i < len(m) && m[i].from == r {
		return m[i].to
	}
	return r
}

// table takes the first, last and stride of each range.
func table(ranges [][3]uint32) *unicode.RangeTable {
	t := new(unicode.RangeTable)
	for _, r := range ranges {
		if r[1] <= math.MaxUint16 {
			t.R16 = append(t.R16, unicode.Range16{Lo: uint16(r[0]), Hi: uint16(r[1]), Stride: uint16(r[2])})
		} else {
			t.R32 = append(t.R32, unicode.Range32{Lo: r[0], Hi: r[1], Stride: r[2]})
		}
	}
	return t
}
