package pattern

import (
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/grafana/regexp/syntax"

	"warren/fsm/footprint"
)

// program is an automaton that finds, in one pass, every position at which a match ends.
//
// That is just what a lookbehind asks. A lookahead asks where matches begin, so its program is
// reversed and reads the text backward. In the enclosing program each lookaround is an empty
// capture group, which lets a thread pass only where the lookaround holds.
type program struct {
	*syntax.Prog
	backward bool
	negated  bool
	looks    []*program // By capture group, from 1.
	runes    int        // In all its literals and classes, once it is packed.
}

// compile leaves the tree as it is.
func compile(tree *syntax.Regexp, backward bool) *program {
	p := &program{backward: backward}
	p.Prog, _ = syntax.Compile(p.prepare(tree).Simplify()) // It never fails.
	return p
}

// prepare returns a copy of a tree. It moves lookarounds into programs of their own, drops other
// groups, and reverses the tree of a backward program.
func (p *program) prepare(re *syntax.Regexp) *syntax.Regexp {
	if re.Op == syntax.OpCapture {
		kind, isLook := strings.CutPrefix(re.Name, namePrefix)
		if !isLook {
			return p.prepare(re.Sub[0])
		}
		look := compile(re.Sub[0], strings.HasPrefix(kind, "ahead"))
		look.negated = strings.HasSuffix(kind, "_not")
		p.looks = append(p.looks, look)
		return &syntax.Regexp{Op: syntax.OpCapture, Cap: len(p.looks), Sub: []*syntax.Regexp{{Op: syntax.OpEmptyMatch}}}
	}
	re = new(*re)
	re.Sub = slices.Clone(re.Sub)
	for i, sub := range re.Sub {
		re.Sub[i] = p.prepare(sub)
	}
	if p.backward && re.Op == syntax.OpConcat {
		slices.Reverse(re.Sub)
	}
	if p.backward && re.Op == syntax.OpLiteral {
		re.Rune = slices.Clone(re.Rune)
		slices.Reverse(re.Rune)
	}
	return re
}

// literalPrefix returns text with which every match begins. Unlike Prefix, it looks past a ^.
func (p *program) literalPrefix() string {
	var prefix []byte
	for inst := &p.Inst[p.Start]; ; inst = &p.Inst[inst.Out] {
		switch {
		case inst.Op == syntax.InstNop, inst.Op == syntax.InstEmptyWidth, inst.Op == syntax.InstCapture:
		case takesOnlyOne(inst) && inst.Rune[0] != utf8.RuneError: // That one matches any invalid byte.
			prefix = utf8.AppendRune(prefix, inst.Rune[0])
		default:
			return string(prefix)
		}
	}
}

// pack copies the instructions and their characters, which until then keep the whole tree alive.
func (p *program) pack() {
	p.Inst = slices.Clone(p.Inst)
	starts := map[*rune]int{} // The instructions of a repeat share their class.
	var all []rune
	for _, inst := range p.Inst {
		if len(inst.Rune) == 0 {
			continue
		}
		if _, seen := starts[&inst.Rune[0]]; !seen {
			starts[&inst.Rune[0]] = len(all)
			all = append(all, inst.Rune...)
		}
	}
	all, p.runes = slices.Clone(all), len(all)
	for pc, inst := range p.Inst {
		if p.Inst[pc].Rune = nil; len(inst.Rune) > 0 {
			p.Inst[pc].Rune = all[starts[&inst.Rune[0]]:][:len(inst.Rune)]
		}
	}
	for _, look := range p.looks {
		look.pack()
	}
}

// memory is the cost of a packed program.
func (p *program) memory() int64 {
	const programMemory, instSize, runeSize, pointerSize = 96, 40, 4, 8
	total := programMemory + footprint.Bytes(instSize*len(p.Inst)) + footprint.Bytes(runeSize*p.runes) +
		footprint.Appended(len(p.looks), pointerSize)
	for _, look := range p.looks {
		total += look.memory()
	}
	return total
}
