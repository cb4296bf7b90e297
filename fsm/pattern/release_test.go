package pattern

import (
	"crypto/sha256"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"unicode"

	"warren/fsm/frozen"
)

// Later versions of Unicode give a case to U+019B, U+0390 and U+FB05, and add U+1C89 and U+A7DC.
var (
	letters = strings.Split("aabbkKsS1-_ \néÉσςΣß\u212a\u017fİ日\u019b\ua7dc\u0390\u1fd3\ufb05\ufb06\u1c89\u1c8a\u0345\U0001e942", "")
	escapes = strings.Fields(`\d \W \s \x41 \xe9 \x{19b} \x{A7DC} \633 \0 \n \. \- \] \_ \pL \PL \p{Lu} \p{^Ll} \P{^greek} \pM \p{Lc}
		\p{Any} \P{Any} \p{Assigned} \p{ASCII} \p{Zl} \p{Cs} \p{lowercase_letter} \p{Cyrillic}`)
	classItems = slices.Concat(letters, escapes, strings.Fields(`a-z A-Z \x00-\x{10ffff} \x00-\t\v-\x{10ffff} à-ž \x{180}-\x{1ff}
		\x{a000}-\x{e000} [:alpha:] [:^lower:] [ [: :] ^`))
	operators = strings.Fields(`| | | | . ^ $ * + ? *? {2} {0,3} {40} {2,} { \b \B \A \z \Z \h (?i) (?i) (?-i) (?s) (?m) (?#é) \Q \E`)
	openings  = strings.Fields(`( (?: (?i: (?-i: (?is-U: (?<i> (?P<n> (?<warren_look_ahead> (?= (?! (?<= (?<!`)
	faults    = append(strings.Fields(`( ) [ ] \ \1 \8 \é \x \xg1 \x{ \x{} \x{110000} \C \p \p{ \p{} \p{Garay} \p{Old_Italic} \pé (? (?x) (?i-) (?é (?<é>
		(?P=n) {1001} z-a [:word :] [:no:] \b`), "\xff", "\\p{\xff}")
)

// sampler makes the same patterns and names in every release of Go.
type sampler struct{ *rand.PCG }

func (s sampler) below(n int) int { return int(s.Uint64() % uint64(n)) }

func (s sampler) pick(from []string) string {
	if s.below(80) == 0 {
		from = faults
	}
	return from[s.below(len(from))]
}

func (s sampler) some(most int, part func() string) (text string) {
	for range 1 + s.below(most) {
		text += part()
	}
	return text
}

func (s sampler) name() string { return s.some(4, func() string { return s.pick(letters) }) }

func (s sampler) pattern(depth int) string {
	return s.some(5, func() string {
		switch kind := s.below(10); {
		case kind == 0 && depth > 0:
			return s.pick(openings) + s.pattern(depth-1) + ")"
		case kind == 1 && depth > 0:
			first := s.pattern(0)
			return s.pick(openings) + first + s.name() + ")|" + first + s.name()
		case kind == 2:
			return s.pick([]string{"[", "[", "[^"}) + s.some(3, func() string { return s.pick(classItems) }) + "]"
		case kind == 3:
			return s.pick(escapes)
		case kind < 7:
			return s.pick(letters) + s.pick(operators)
		}
		return s.pick(letters)
	})
}

// digest sums up what is said of some thousand patterns.
func digest(describe func(source string, names []string) string) string {
	s, sum := sampler{rand.NewPCG(1, 2)}, sha256.New()
	for range 4000 {
		source, names := s.pick([]string{"", "(?i)", "^"})+s.pattern(2), slices.Clone(letters)
		for range 10 {
			names = append(names, s.name())
		}
		fmt.Fprintln(sum, describe(source, names))
	}
	return fmt.Sprintf("%.8x", sum.Sum(nil))
}

// outcome includes the two measures that the limits are held against.
func outcome(source string, names []string) string {
	p, err := CompileFilter(source)
	if err != nil {
		return err.Error()
	}
	tree, _ := parse(source)
	matched := slices.DeleteFunc(names, func(name string) bool { return !p.Match(name) })
	return fmt.Sprint(size(tree), compile(tree, false).effort(1<<30), matched)
}

func TestOutcomesAreThoseOfTheFirstRelease(t *testing.T) {
	const want = "20a4206899a594d1" // Recorded from the package at c086a7f, built with Go 1.26.8.
	if got := digest(outcome); got != want {
		t.Errorf("the digest is %s", got)
	}
	if len(newlyCased) == 0 {
		newlyCased = []rune{0x19b, 0x390, 0x1c89, 0x1c8a, 0x1fd3, 0xa7dc}
		defer func() { newlyCased = nil }()
		if got := digest(outcome); got != want {
			t.Errorf("with stand-ins, the digest is %s", got)
		}
	}
}

// Replicas count a pattern's cost against their limits.
func TestCostsAreTheSameInEveryBuild(t *testing.T) {
	if got := digest(func(source string, _ []string) string { return fmt.Sprint(Restore(source).Memory()) }); got != "9a9adfcfc5450d19" {
		t.Errorf("the digest is %s", got)
	}
}

// Stand-ins cannot hide a further case of a character that had several already. With such a
// toolchain, a pattern that names the character may be measured otherwise.
func TestTheParserSeesTheCasesOfTheFirstRelease(t *testing.T) {
	for r := range rune(unicode.MaxRune + 1) {
		if _, hidden := slices.BinarySearch(newlyCased, r); !hidden && unicode.SimpleFold(r) != frozen.NextCase(r) {
			t.Errorf("the cases of %U have changed", r)
		}
	}
}

// The parser would fold these a character at a time, for a tenth of a second.
func TestWideRangesReachTheParserFolded(t *testing.T) {
	const wide = "B-\U0001e942"
	for source, want := range map[string]string{
		"(?i)[" + wide + "]":   "(?i)(?:" + emptyClass + "|(?-i)[A-\U0001e943])",
		"(?i)[" + wide + `\8]`: `(?i)[\d\8]`,
	} {
		if got := spellOut(source); got != want {
			t.Errorf("%s: got %s", source, got)
		}
	}
}
