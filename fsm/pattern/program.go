package pattern

import (
	"regexp/syntax"
	"slices"
	"strings"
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
}

func compile(tree *syntax.Regexp, backward bool) (*program, error) {
	p := &program{backward: backward}
	tree, err := p.prepare(tree)
	if err != nil {
		return nil, err
	}
	p.Prog, err = syntax.Compile(tree.Simplify())
	return p, err
}

// prepare moves lookarounds into programs of their own, drops other groups, and reverses the
// tree of a backward program.
func (p *program) prepare(re *syntax.Regexp) (*syntax.Regexp, error) {
	if re.Op == syntax.OpCapture {
		kind, isLook := strings.CutPrefix(re.Name, namePrefix)
		if !isLook {
			return p.prepare(re.Sub[0])
		}
		look, err := compile(re.Sub[0], strings.HasPrefix(kind, "ahead"))
		if err != nil {
			return nil, err
		}
		look.negated = strings.HasSuffix(kind, "_not")
		p.looks = append(p.looks, look)
		return &syntax.Regexp{Op: syntax.OpCapture, Cap: len(p.looks), Sub: []*syntax.Regexp{{Op: syntax.OpEmptyMatch}}}, nil
	}
	for i, sub := range re.Sub {
		var err error
		if re.Sub[i], err = p.prepare(sub); err != nil {
			return nil, err
		}
	}
	if p.backward && re.Op == syntax.OpConcat {
		slices.Reverse(re.Sub)
	}
	if p.backward && re.Op == syntax.OpLiteral {
		slices.Reverse(re.Rune)
	}
	return re, nil
}

// scan reports for each of the len(text)+1 positions whether the program holds there.
func (p *program) scan(text []rune) []bool {
	looks := make([][]bool, len(p.looks))
	for i, look := range p.looks {
		looks[i] = look.scan(text)
	}
	holds := make([]bool, len(text)+1)
	visited := make([]int, len(p.Inst)) // The last step, from 1, that reached each instruction.
	var threads, next []uint32
	for step := range holds {
		at := step
		if p.backward {
			at = len(text) - step
		}
		before, after := runeAt(text, at-1), runeAt(text, at)
		read := after
		if p.backward {
			read = before
		}
		holds[at] = p.negated
		threads = append(threads, uint32(p.Start))
		for len(threads) > 0 {
			pc := threads[len(threads)-1]
			threads = threads[:len(threads)-1]
			if visited[pc] > step {
				continue
			}
			visited[pc] = step + 1
			switch inst := &p.Inst[pc]; inst.Op {
			case syntax.InstMatch:
				holds[at] = !p.negated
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
			case syntax.InstRune, syntax.InstRune1, syntax.InstRuneAny, syntax.InstRuneAnyNotNL:
				if inst.MatchRune(read) {
					next = append(next, inst.Out)
				}
			}
		}
		threads, next = next, threads
	}
	return holds
}

// runeAt returns -1 beyond either end, as package syntax expects.
func runeAt(text []rune, i int) rune {
	if i < 0 || i >= len(text) {
		return -1
	}
	return text[i]
}
