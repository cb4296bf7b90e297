package pattern

import (
	"regexp"
	"regexp/syntax"
	"unicode"
)

// longestName is the most characters that AMQP allows in a name or a routing key.
const longestName = 255

// effort bounds, within a small factor, the steps that matching any name can take. It runs the
// program on the longest name as if every character matched.
func (p *program) effort() (steps int) {
	for _, look := range p.looks {
		steps += look.effort()
	}
	anchor := syntax.EmptyBeginText
	if p.backward {
		anchor = syntax.EmptyEndText
	}
	visited := make([]int, len(p.Inst))
	var threads, next []uint32
	for step := range longestName {
		// Only the literals of one character can go on, which keeps a list of names cheap.
		literals, commonest := map[rune]int{}, 0
		for threads = append(threads, uint32(p.Start)); len(threads) > 0; {
			pc := threads[len(threads)-1]
			threads = threads[:len(threads)-1]
			if visited[pc] > step {
				continue
			}
			visited[pc] = step + 1
			switch inst := &p.Inst[pc]; {
			case len(inst.Rune) == 1:
				letter := unicode.ToLower(inst.Rune[0])
				literals[letter]++
				commonest, next = max(commonest, literals[letter]), append(next, inst.Out)
				continue
			case len(inst.Rune) > 1:
				next = append(next, inst.Out)
			case inst.Op == syntax.InstAlt:
				threads = append(threads, inst.Out, inst.Arg)
			case inst.Op != syntax.InstEmptyWidth || step == 0 || syntax.EmptyOp(inst.Arg)&anchor == 0:
				threads = append(threads, inst.Out)
			}
			steps++
		}
		steps += commonest
		threads, next = next, threads
	}
	return steps
}

// maxWideClasses bounds the time to parse: under (?i), each range beyond ASCII is folded a
// character at a time, which can take milliseconds.
const maxWideClasses = 32

var wideClass = regexp.MustCompile(`\\[pP]|-(?:[^[:ascii:]]|\\x\{)`)

func countWideClasses(source string) (count int) {
	for _, t := range token.FindAllString(source, -1) {
		count += len(wideClass.FindAllString(t, -1))
	}
	return count
}
