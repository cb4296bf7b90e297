//go:build clients

package clients

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
)

// checkFailover kills the consumer's node and then the publisher's, while orders flow. Each
// time, both must carry on with the node still down. In the end, every order that the
// publisher printed as "confirmed up to N" must have been printed as "handled N".
func checkFailover(b *broker, publisher, consumer *program) {
	b.t.Helper()
	awaitFlow(publisher, consumer)
	for _, victim := range []*program{consumer, publisher} {
		dead := b.nodeOf(victim.user, b.nodes)
		whileDown(b.t, []*node{dead}, func() {
			awaitFlow(publisher, consumer)
			b.nodeOf(victim.user, b.nodesBut(dead))
		})
	}
	publisher.Kill()

	confirmed := highest(publisher, "confirmed up to ")
	consumer.await(fmt.Sprint("every order up to ", confirmed), func() bool {
		handled := slices.Compact(slices.Sorted(slices.Values(numbers(consumer, "handled "))))
		return len(handled) >= confirmed && handled[confirmed-1] == confirmed
	})
	b.t.Logf("%d orders confirmed, %d handled", confirmed, len(numbers(consumer, "handled ")))
}

// awaitFlow waits until an order that has not been sent yet is confirmed and handled.
func awaitFlow(publisher, consumer *program) {
	publisher.t.Helper()
	const moreThanInFlight = 200
	target := highest(publisher, "confirmed up to ") + moreThanInFlight
	publisher.await("more confirms", func() bool { return highest(publisher, "confirmed up to ") >= target })
	consumer.await("more deliveries", func() bool { return highest(consumer, "handled ") >= target })
}

func highest(p *program, prefix string) int {
	return slices.Max(append(numbers(p, prefix), 0))
}

// numbers returns the number on each whole line of output that starts with prefix.
func numbers(p *program, prefix string) []int {
	var found []int
	for line := range strings.Lines(p.Stdout()) {
		if rest, ok := strings.CutPrefix(line, prefix); ok && strings.HasSuffix(rest, "\n") {
			number, err := strconv.Atoi(strings.TrimSpace(rest))
			must(p.t, err)
			found = append(found, number)
		}
	}
	return found
}
