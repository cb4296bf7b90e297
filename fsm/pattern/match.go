package pattern

import (
	"strings"
	"sync"
	"unicode/utf8"

	"github.com/grafana/regexp/syntax"
)

// edge stands for the character beyond either end of a text, as package syntax expects.
const edge = -1

// matcher is the working memory of a match, which runs one program at a time.
type matcher struct {
	threads, next []uint32
	visited       []uint64 // The last step that reached each instruction.
	step          uint64   // Never goes back, so that visited needs no clearing.
}

var matchers = sync.Pool{New: func() any { return new(matcher) }}

// Match reports whether the pattern matches anywhere in name.
func (p *Pattern) Match(name string) bool {
	if p.anchored {
		return strings.HasPrefix(name, p.prefix) && p.matchFrom(name, 0)
	}
	start := strings.Index(name, p.prefix)
	return start >= 0 && p.matchFrom(name, start)
}

func (p *Pattern) matchFrom(name string, start int) bool {
	m := matchers.Get().(*matcher)
	defer matchers.Put(m)
	var looks [][]bool
	if len(p.program.looks) > 0 {
		looks = m.scanLooks(p.program, []rune(name))
	}
	m.begin(p.program)
	before := rune(edge)
	if start > 0 {
		before, _ = utf8.DecodeLastRuneInString(name[:start])
	}
	for at, rest := utf8.RuneCountInString(name[:start]), name[start:]; ; at++ {
		after, size := utf8.DecodeRuneInString(rest)
		if size == 0 {
			after = edge
		}
		if m.advance(p.program, looks, at, before, after) {
			return true
		}
		if size == 0 || p.anchored && len(m.threads) == 0 {
			return false
		}
		before, rest = after, rest[size:]
	}
}

// scanLooks reports, for each lookaround of a program, at which of the len(text)+1 positions it holds.
func (m *matcher) scanLooks(p *program, text []rune) [][]bool {
	looks := make([][]bool, len(p.looks))
	for i, look := range p.looks {
		inner := m.scanLooks(look, text)
		looks[i] = make([]bool, len(text)+1)
		m.begin(look)
		for at := range looks[i] {
			if look.backward {
				at = len(text) - at
			}
			looks[i][at] = m.advance(look, inner, at, runeAt(text, at-1), runeAt(text, at)) != look.negated
		}
	}
	return looks
}

func runeAt(text []rune, i int) rune {
	if i < 0 || i >= len(text) {
		return edge
	}
	return text[i]
}

func (m *matcher) begin(p *program) {
	if m.threads = m.threads[:0]; len(m.visited) < len(p.Inst) {
		m.visited = make([]uint64, len(p.Inst))
	}
}

// advance starts a thread at a position, and takes all threads over the next character. It
// reports whether a match ends at the position.
func (m *matcher) advance(p *program, looks [][]bool, at int, before, after rune) (matched bool) {
	read := after
	if p.backward {
		read = before
	}
	m.step++
	threads, next := m.threads, m.next[:0]
	threads = append(threads, uint32(p.Start))
	for len(threads) > 0 {
		pc := threads[len(threads)-1]
		threads = threads[:len(threads)-1]
		if m.visited[pc] == m.step {
			continue
		}
		m.visited[pc] = m.step
		switch inst := &p.Inst[pc]; inst.Op {
		case syntax.InstMatch:
			matched = true
		case syntax.InstAlt, syntax.InstAltMatch:
			threads = append(threads, inst.Out, inst.Arg)
		case syntax.InstNop:
			threads = append(threads, inst.Out)
		case syntax.InstCapture:
			if looks[inst.Arg/2-1][at] {
				threads = append(threads, inst.Out)
			}
		case syntax.InstEmptyWidth:
			if syntax.EmptyOp(inst.Arg)&^syntax.EmptyOpContext(before, after) == 0 {
				threads = append(threads, inst.Out)
			}
		case syntax.InstRune1:
			if read == inst.Rune[0] {
				next = append(next, inst.Out)
			}
		case syntax.InstRune, syntax.InstRuneAny, syntax.InstRuneAnyNotNL:
			if takes(inst, read) {
				next = append(next, inst.Out)
			}
		}
	}
	m.threads, m.next = next, threads
	return matched
}
