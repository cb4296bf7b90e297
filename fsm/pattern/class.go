package pattern

import (
	"strings"
	"unicode/utf8"

	"github.com/grafana/regexp/syntax"

	"warren/fsm/frozen"
)

// class rewrites a class in brackets.
func (s *speller) class() bool {
	s.skip("[")
	negated := s.skip("^")
	var set frozen.Set
	for closed := false; !closed; closed = s.skip("]") {
		if !s.addItem(&set) {
			s.write(`[\d`) // The parser meets the fault inside a class, with no work to do before it.
			if strings.HasPrefix(s.rest, "]") {
				s.write(`\`) // It was the first item, and must not close the class now.
			}
			return false
		}
	}
	if negated {
		set.Invert()
	}
	s.writeSet(set)
	return true
}

// addItem reads one item of a class. If it cannot, what is left begins with the fault.
func (s *speller) addItem(set *frozen.Set) (ok bool) {
	var item frozen.Set
	switch {
	case s.escapes("pP"):
		item, ok = s.property()
	case s.escapes("dDsSwW"):
		item, ok = s.asciiClass(2)
	case strings.HasPrefix(s.rest, "[:") && len(s.rest)-2 >= s.afterNames:
		item, ok = s.asciiClass(strings.Index(s.rest[2:], ":]") + len("[::]"))
	default:
		return s.addRange(set)
	}
	if len(*set) == 0 {
		*set = item
		return ok
	}
	for first, last := range item.Runs() {
		set.Add(first, last)
	}
	return ok
}

func (s *speller) addRange(set *frozen.Set) bool {
	first, length := character(s.rest)
	last := first
	if end, isRange := strings.CutPrefix(s.rest[length:], "-"); length > 0 && isRange && end != "" && end[0] != ']' {
		var more int
		if last, more = character(end); more == 0 {
			return false
		}
		length += 1 + more
	}
	if length == 0 || last < first {
		return false
	}
	if s.take(length); s.folded {
		set.AddFolded(first, last)
	} else {
		set.Add(first, last)
	}
	return true
}

// asciiClass has the parser read the likes of \d and [:alpha:].
func (s *speller) asciiClass(length int) (frozen.Set, bool) {
	flags := syntax.Perl
	if s.folded {
		flags |= syntax.FoldCase
	}
	class, err := syntax.Parse("["+s.rest[:length]+"]", flags)
	if err != nil {
		return nil, false
	}
	s.take(length)
	return members(class), true
}

// property reads the likes of \pL and \P{^Greek}.
func (s *speller) property() (frozen.Set, bool) {
	_, size := utf8.DecodeRuneInString(s.rest[2:])
	name, length := s.rest[2:2+size], 2+size
	if name == "{" {
		var closed bool
		if name, _, closed = strings.Cut(s.rest[3:], "}"); !closed {
			return nil, false
		}
		length += len(name) + 1
	}
	if !utf8.ValidString(name) {
		return nil, false
	}
	name, negated := strings.CutPrefix(name, "^")
	set, known := frozen.Class(name, s.folded)
	if !known {
		s.rest = badRange
		return nil, false
	}
	if negated != s.escapes("P") {
		set.Invert()
	}
	s.take(length)
	return set, true
}
