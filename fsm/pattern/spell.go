package pattern

import (
	"fmt"
	"regexp"
	"strings"
	"unicode/utf8"

	"github.com/grafana/regexp/syntax"

	"warren/fsm/frozen"
)

// speller rewrites a source so that the parser needs none of Unicode's tables, yet builds the tree
// that it would with those of version 15.0. The tree's shape decides what is too large or too slow.
//
// It finds no fault itself. It stops at what it cannot read, and leaves that to the parser.
type speller struct {
	rest   string
	out    []byte
	folded bool   // Under (?i).
	outer  []bool // The same, around each open group.

	afterNames int // How much of the source is left at its last ":]". A later "[:" opens no name.
}

const (
	emptyClass = `[^\x00-\x{10ffff}]`
	badRange   = `[z-a]` // Is refused in the same words as an unknown class.
)

func spellOut(source string) string {
	s := speller{rest: source, afterNames: len(source) - strings.LastIndex(source, ":]")}
	for readable := true; readable && s.rest != ""; {
		readable = s.element()
	}
	return string(s.out) + s.rest
}

func (s *speller) skip(prefix string) (found bool) {
	s.rest, found = strings.CutPrefix(s.rest, prefix)
	return found
}

func (s *speller) take(length int) (taken string) {
	taken, s.rest = s.rest[:length], s.rest[length:]
	return taken
}

func (s *speller) write(text string) { s.out = append(s.out, text...) }

func (s *speller) keep(length int) { s.write(s.take(length)) }

// escapes reports whether a backslash and one of some letters come next.
func (s *speller) escapes(letters string) bool {
	return len(s.rest) > 1 && s.rest[0] == '\\' && strings.IndexByte(letters, s.rest[1]) >= 0
}

// element rewrites what comes next, and reports whether it could.
func (s *speller) element() bool {
	switch {
	case s.rest[0] == '(':
		return s.open()
	case s.rest[0] == ')' && len(s.outer) > 0:
		last := len(s.outer) - 1
		s.folded, s.outer = s.outer[last], s.outer[:last]
		s.keep(1)
	case s.rest[0] == '[':
		return s.class()
	case s.escapes("pP"):
		set, ok := s.property()
		if ok {
			s.writeSet(set)
		}
		return ok
	case s.escapes("Q"):
		s.quotation()
	case s.escapes("AbBzdDsSwW"):
		s.keep(2)
	default:
		r, length := character(s.rest)
		s.writeCharacter(r, s.take(length), `\x{%x}`)
		return length > 0
	}
	return true
}

// open reads the start of a group, or a change of flags.
func (s *speller) open() bool {
	if !strings.HasPrefix(s.rest, "(?") {
		s.outer = append(s.outer, s.folded)
		s.keep(1)
		return true
	}
	opening := groupOpening.FindString(s.rest[:strings.IndexAny(s.rest, ":)>")+1])
	if !strings.HasSuffix(opening, ")") {
		s.outer = append(s.outer, s.folded)
	}
	if on, off, _ := strings.Cut(opening, "-"); !strings.HasSuffix(opening, ">") {
		s.folded = (s.folded || strings.Contains(on, "i")) && !strings.Contains(off, "i")
	}
	s.keep(len(opening))
	return opening != ""
}

var groupOpening = regexp.MustCompile(`^\(\?(?:P?<\w+>|[imsU-]*[:)])$`)

func (s *speller) quotation() {
	quoted, _, _ := strings.Cut(s.rest, `\E`)
	for quoted != "" {
		r, length := utf8.DecodeRuneInString(quoted)
		s.writeCharacter(r, s.take(length), `\E\x{%x}\Q`)
		quoted = quoted[length:]
	}
	if s.skip(`\E`) {
		s.write(`\E`)
	}
}

// writeCharacter writes a character as it was spelled, or its stand-in in a format.
func (s *speller) writeCharacter(r rune, spelled, format string) {
	if standIn := trade(r); standIn != r {
		spelled = fmt.Sprintf(format, standIn)
	}
	s.write(spelled)
}

// writeSet writes a class that the parser need not fold, which it does a character at a time.
func (s *speller) writeSet(set frozen.Set) {
	if len(set) == 0 {
		s.write(emptyClass)
		return
	}
	tradeAll(&set)
	// The parser knows better than to fold a last run that has every letter.
	if last := set[len(set)-2:]; s.folded && (last[0] > 'A' || last[1] <= utf8.MaxRune) {
		// It shares a class between alternatives only if the flags agree. An empty class in front
		// merges with this one, and gives it the flag.
		s.write("(?:" + emptyClass + "|(?-i)")
		defer s.write(")")
	}
	s.write("[")
	for first, last := range set.Runs() {
		if s.out = appendMember(s.out, first); last > first {
			s.out = appendMember(append(s.out, '-'), last)
		}
	}
	s.write("]")
}

func appendMember(class []byte, r rune) []byte {
	switch {
	case !utf8.ValidRune(r):
		return fmt.Appendf(class, `\x{%x}`, r)
	case strings.ContainsRune(`\[]^-`, r):
		class = append(class, '\\')
	}
	return utf8.AppendRune(class, r)
}

// character reads a character or its escape. The length is 0 if the text begins with neither.
func character(text string) (r rune, length int) {
	r, length = utf8.DecodeRuneInString(text)
	switch {
	case r == utf8.RuneError && length == 1:
		return 0, 0
	case r != '\\':
		return r, length
	}
	escape := text[:escapeLength(text)]
	if len(escape) == 2 && strings.IndexByte(`\.+*?()|[]{}^$-`, escape[1]) >= 0 {
		return rune(escape[1]), 2 // Spares the commonest a parser.
	}
	if re, err := syntax.Parse(escape, 0); err == nil && re.Op == syntax.OpLiteral {
		return re.Rune[0], len(escape)
	}
	return 0, 0
}

// escapeLength is right if the escape is valid.
func escapeLength(text string) int {
	short := text[:min(len(text), len(`\x00`))]
	switch {
	case strings.HasPrefix(text, `\x{`):
		return strings.IndexByte(text, '}') + 1
	case strings.HasPrefix(text, `\x`):
		return len(short)
	}
	return min(len(text), max(2, len(short)-len(strings.TrimLeft(short[1:], "01234567"))))
}
