package pattern

import (
	"regexp"
	"strings"

	"github.com/grafana/regexp/syntax"

	"warren/fsm/frozen"
)

// longestName is the most characters that AMQP allows in a name or a routing key.
const longestName = 255

// effort bounds, within a small factor, the steps that matching any name can take. It runs the
// program on the longest name as if every character matched, and stops once past a limit.
func (p *program) effort(limit int) (steps int) {
	for _, look := range p.looks {
		steps += look.effort(limit - steps)
	}
	anchor := syntax.EmptyBeginText
	if p.backward {
		anchor = syntax.EmptyEndText
	}
	visited := make([]int, len(p.Inst))
	var threads, next []uint32
	letters, literals := p.letters()
	for step := 0; step < longestName && steps <= limit; step++ {
		// Only the literals of one character can go on, which keeps a list of names cheap.
		clear(literals)
		commonest := 0
		for threads = append(threads, uint32(p.Start)); len(threads) > 0; {
			pc := threads[len(threads)-1]
			threads = threads[:len(threads)-1]
			if visited[pc] > step {
				continue
			}
			visited[pc] = step + 1
			switch inst := &p.Inst[pc]; {
			case len(inst.Rune) == 1:
				letter := letters[pc]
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

// letters numbers the character of each literal, whatever its case, and returns a counter for each.
func (p *program) letters() (letters, counters []int) {
	numbers := map[rune]int{}
	letters = make([]int, len(p.Inst))
	for pc, inst := range p.Inst {
		if len(inst.Rune) == 1 {
			lower := frozen.ToLower(inst.Rune[0])
			if _, seen := numbers[lower]; !seen {
				numbers[lower] = len(numbers)
			}
			letters[pc] = numbers[lower]
		}
	}
	return letters, make([]int, len(numbers))
}

// maxWideClasses bounds the time to parse: each of them may come to hundreds of ranges.
const maxWideClasses = 32

var wideClass = regexp.MustCompile(`\\[pP]|-(?:[^[:ascii:]]|\\x\{)`)

func countWideClasses(source string) (count int) {
	if !strings.ContainsAny(source, "pP-") {
		return 0
	}
	for _, t := range token.FindAllString(source, -1) {
		count += len(wideClass.FindAllString(t, -1))
	}
	return count
}
