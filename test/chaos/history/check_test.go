package history

import (
	"slices"
	"testing"
)

var queues = []Queue{{Name: "all", Every: 1, Ordered: true}}

// story is a history in which one channel has published three messages.
type story struct {
	*History
	publisher *Publisher
}

// reader is a consumer whose deliveries are all intact.
type reader struct{ *Consumer }

func (s story) open() reader { return reader{s.Consumer("n1", "all")} }

func (r reader) gets(numbers ...int) reader      { return r.receive(false, numbers) }
func (r reader) getsAgain(numbers ...int) reader { return r.receive(true, numbers) }

func (r reader) receive(flagged bool, numbers []int) reader {
	for _, n := range numbers {
		r.Received(Message{0, n}, flagged, true)
	}
	return r
}

func (r reader) settles() reader {
	r.Acking()
	r.Settled()
	return r
}

func newStory() story {
	s := story{History: new(History)}
	s.publisher = s.Publisher("n1")
	for range 3 {
		s.publisher.Next()
	}
	return s
}

func rulesBroken(violations []Violation) (rules []Rule) {
	for _, v := range violations {
		rules = append(rules, v.Rule)
	}
	return rules
}

func TestCheck(t *testing.T) {
	for _, c := range []struct {
		name      string
		confirmed int
		tell      func(story)
		want      Rule
	}{
		{"all is consumed", 3, func(s story) { s.open().gets(1, 2, 3).settles() }, ""},
		{"the unconfirmed may vanish", 1, func(s story) { s.open().gets(1).settles() }, ""},
		{"the unconfirmed may arrive", 0, func(s story) { s.open().gets(1, 2).settles() }, ""},
		{"an ack in doubt may work", 1, func(s story) { s.open().gets(1).Acking() }, ""},
		{"an ack in doubt may fail", 1, func(s story) {
			s.open().gets(1).Acking()
			s.open().getsAgain(1).settles()
		}, ""},
		{"the first delivery may die with its node", 1, func(s story) { s.open().getsAgain(1).settles() }, ""},
		{"a thawed node may write the first delivery last", 1, func(s story) {
			frozen := s.open()
			s.open().getsAgain(1).settles()
			frozen.gets(1).Acking()
		}, ""},

		{"a confirmed message is missing", 3, func(s story) { s.open().gets(1, 2).settles() }, Lost},
		{"the unconfirmed have a gap", 0, func(s story) { s.open().gets(1, 3).settles() }, Lost},
		{"an unacknowledged message does not return", 0, func(s story) { s.open().gets(1) }, Lost},
		{"a message that was never sent", 0, func(s story) { s.open().gets(4).settles() }, Invented},
		{"a message of no publisher", 0, func(s story) { s.open().Received(Message{7, 1}, false, true) }, Invented},
		{"a confirm too many", 4, func(s story) { s.open().gets(1, 2, 3).settles() }, Invented},
		{"a wrong body", 1, func(s story) {
			r := s.open()
			r.Received(Message{0, 1}, false, false)
			r.settles()
		}, Changed},
		{"a swap", 3, func(s story) { s.open().gets(1, 3, 2).settles() }, Reordered},
		{"back for a later consumer", 1, func(s story) {
			s.open().getsAgain(1).settles()
			s.open().getsAgain(1)
		}, Resurrected},
		{"settled by two consumers", 1, func(s story) {
			a, b := s.open(), s.open()
			a.getsAgain(1).settles()
			b.getsAgain(1).settles()
		}, Resurrected},
		{"twice without the flag", 1, func(s story) {
			a, b := s.open(), s.open()
			a.gets(1)
			b.gets(1).settles()
		}, Duplicated},
		{"the flag is forgotten", 1, func(s story) {
			s.open().getsAgain(1)
			s.open().gets(1).Acking()
		}, Duplicated},
		{"twice on one channel", 1, func(s story) { s.open().gets(1).getsAgain(1).settles() }, Duplicated},
		{"taken from a consumer that did not fail", 1, func(s story) {
			a, b := s.open(), s.open()
			a.gets(1)
			b.getsAgain(1)
			a.settles()
		}, Duplicated},
		{"a nack", 0, func(s story) { s.Surprise("a nack") }, Surprising},
	} {
		t.Run(c.name, func(t *testing.T) {
			s := newStory()
			s.publisher.Confirmed(c.confirmed)
			c.tell(s)
			var want []Rule
			if c.want != "" {
				want = []Rule{c.want}
			}
			if got := s.Check(queues); !slices.Equal(rulesBroken(got), want) {
				t.Errorf("got %v, want %v", got, want)
			}
		})
	}
}

func TestQueuesAreJudgedByTheirKind(t *testing.T) {
	s := newStory()
	s.open().gets(3, 1, 2).settles()
	reader{s.Consumer("n1", "even")}.gets(2).settles()
	reader{s.Consumer("n1", "third")}.gets(2).settles()
	got := s.Check([]Queue{{Name: "all", Every: 1}, {Name: "even", Every: 2}, {Name: "third", Every: 3}})
	if want := []Rule{Invented, Lost}; !slices.Equal(rulesBroken(got), want) {
		t.Errorf("got %v, want %v, both in the last queue", got, want)
	}
}
