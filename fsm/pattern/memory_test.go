package pattern

import (
	"strings"
	"testing"

	"warren/fsm/footprint/heaptest"
)

func TestPatternsCostWhatTheyTake(t *testing.T) {
	for _, source := range []string{
		`.*`, `^orders\.`, `^(?!amq\.).*`, `(?i)^[a-z]{1,64}\.\d+$`, `^\pL{1000}`, strings.Repeat(`\pL`, 32),
		"^" + strings.Repeat("(?=a)", 300), "^" + strings.Repeat("[ab]{1000}", 15), strings.Repeat("name", 200),
	} {
		heaptest.Check(t, source[:min(len(source), 30)], int(1<<20/Restore(source).Memory()), 1.6, func() (any, int64) {
			p := Restore(source)
			p.Match("orders.aab")
			return p, p.Memory()
		})
	}
}
