package history

import (
	"fmt"
	"slices"
)

// Rule is a way to break the promise.
type Rule string

// The rules that Check holds a history against.
const (
	Lost        Rule = "lost"        // Confirmed or seen, or published before one that was, and never consumed.
	Invented    Rule = "invented"    // Never published to that queue.
	Changed     Rule = "changed"     // Not as it was published.
	Resurrected Rule = "resurrected" // Back after its ack took effect.
	Reordered   Rule = "reordered"   // Behind a later message of its channel.
	Duplicated  Rule = "duplicated"  // Delivered again with no failure, or with no flag.
	Surprising  Rule = "surprising"  // See History.Surprise.
)

// Violation is one breach of a rule.
type Violation struct {
	Rule   Rule
	Detail string
}

func (v Violation) String() string { return string(v.Rule) + ": " + v.Detail }

// Check returns the breaches in a history that ends with all queues drained.
//
// Deliveries are not always received in the order in which the cluster made them: a node that
// thaws may write one that the cluster has long since taken back. So the checker concludes that
// one came after an event only if its consumer began after that event.
func (h *History) Check(queues []Queue) []Violation {
	h.mu.Lock()
	defer h.mu.Unlock()
	c := &checker{History: h}
	for _, surprise := range h.surprises {
		c.report(Surprising, "%s", surprise)
	}
	committed := c.committed()
	for _, q := range queues {
		c.checkQueue(q, committed)
	}
	return c.found
}

type checker struct {
	*History
	found []Violation
}

func (c *checker) report(rule Rule, format string, args ...any) {
	c.found = append(c.found, Violation{rule, fmt.Sprintf(format, args...)})
}

func (c *checker) published(m Message) bool {
	return m.Publisher >= 0 && m.Publisher < len(c.publishers) && m.N >= 1 && m.N <= c.publishers[m.Publisher].sent
}

// committed returns how many of each publisher's messages are known to have reached their queues.
// A channel's publishes take effect in order and in all their queues at once, so a delivery
// anywhere proves as much as a confirm.
func (c *checker) committed() []int {
	counts := make([]int, len(c.publishers))
	for id, p := range c.publishers {
		if p.confirmed > p.sent {
			c.report(Invented, "publisher %d on %s got %d confirms for %d messages", id, p.node, p.confirmed, p.sent)
		}
		counts[id] = min(p.confirmed, p.sent)
	}
	for _, consumer := range c.consumers {
		for _, d := range consumer.deliveries {
			if c.published(d.Message) {
				counts[d.Publisher] = max(counts[d.Publisher], d.N)
			}
		}
	}
	return counts
}

func (c *checker) checkQueue(q Queue, committed []int) {
	copies := map[Message][]*delivery{}
	for _, consumer := range c.consumers {
		if consumer.queue != q.Name {
			continue
		}
		c.checkConsumer(q, consumer)
		for _, d := range consumer.deliveries {
			copies[d.Message] = append(copies[d.Message], d)
		}
	}
	for id, p := range c.publishers {
		for n := q.Every; n <= committed[id]; n += q.Every {
			m := Message{id, n}
			if !slices.ContainsFunc(copies[m], func(d *delivery) bool { return d.acked }) {
				c.report(Lost, "%v from %s in %s, with %d confirmed; deliveries: %v", m, p.node, q.Name, p.confirmed, copies[m])
			}
			if rule := judgeCopies(copies[m]); rule != "" {
				c.report(rule, "%v in %s: %v", m, q.Name, copies[m])
			}
		}
	}
}

func (c *checker) checkConsumer(q Queue, consumer *Consumer) {
	latest := map[int]int{} // By publisher.
	for _, d := range consumer.deliveries {
		switch {
		case !c.published(d.Message) || d.N%q.Every != 0:
			c.report(Invented, "%v in %s: %v", d.Message, q.Name, d)
			continue
		case !d.intact:
			c.report(Changed, "%v in %s: %v", d.Message, q.Name, d)
		case q.Ordered && d.N < latest[d.Publisher]:
			c.report(Reordered, "%v after %d in %s: %v", d.Message, latest[d.Publisher], q.Name, d)
		}
		latest[d.Publisher] = max(latest[d.Publisher], d.N)
	}
}

// judgeCopies returns the rule that the deliveries of one message from one queue break, if any.
// A consumer settles all that it gets for as long as its channel works, so a delivery that was
// never settled is one whose channel failed.
func judgeCopies(copies []*delivery) Rule {
	for _, first := range copies {
		for _, other := range copies {
			switch {
			case first == other:
			case first.to == other.to, !other.flagged && (!first.flagged || other.to.opened > first.received):
				return Duplicated
			case first.settled != 0 && (other.settled != 0 || other.to.opened > first.settled):
				return Resurrected
			case first.settled != 0 && !first.flagged:
				return Duplicated // The first delivery was never taken back, so none may follow it.
			}
		}
	}
	return ""
}
