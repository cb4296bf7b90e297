package fsm

import (
	"strings"
	"testing"

	"warren/fsm/command"
)

// refusalOf runs a script and returns why it was refused, or "".
func refusalOf(t *testing.T, s *script, lines string) string {
	t.Helper()
	s.takeEffects()
	for line := range strings.SplitSeq(lines, "; ") {
		s.run(line)
	}
	if err := checkInvariants(s.machine()); err != nil {
		t.Fatal(err)
	}
	for _, e := range s.takeEffects() {
		if e.Kind == Fail {
			return e.Detail.(*Failure).Err.Text
		}
	}
	return ""
}

func TestCountLimits(t *testing.T) {
	for _, c := range []struct {
		limit                    *countLimit
		most                     int
		fill, oneMore, makesRoom string
	}{
		{&queueLimit, 2, "a queue p; a queue q; a queue q", "queue r", "a delete p"},
		{&exchangeLimit, len(builtInExchanges) + 1, "a exchange x fanout; a exchange x fanout", "exchange y fanout", "a delete-exchange x"},
		{&bindingLimit, 1, "a queue p; a queue q; a bind amq.direct p k; a bind amq.direct p k", "bind amq.direct q k", "a delete p"},
		{&consumerLimit, 2, "a queue q; a consume q c; a consume q d", "consume q e", "a cancel c"},
		{&channelLimit, 1, "a queue q", "qos 1", "a close"},
	} {
		t.Run(c.limit.of, func(t *testing.T) {
			defer func(most int) { c.limit.most = most }(c.limit.most)
			c.limit.most = c.most
			s := newScript(t, 2)
			if refused := refusalOf(t, s, c.fill); refused != "" {
				t.Fatalf("within the limit: %s", refused)
			}
			if err := s.restore(1); err != nil {
				t.Fatal(err)
			}
			if refused := refusalOf(t, s, "b "+c.oneMore); !strings.Contains(refused, c.limit.of) {
				t.Fatalf("past the limit, the refusal was %q", refused)
			}
			if refused := refusalOf(t, s, c.makesRoom+"; c "+c.oneMore); refused != "" {
				t.Fatalf("after making room: %s", refused)
			}
		})
	}
}

func TestOutOfMemoryAllowsOnlyWhatDrainingNeeds(t *testing.T) {
	const existing = "a queue q; a exchange x fanout; a bind x q k"
	for lines, allowed := range map[string]bool{
		existing + "; a consume q c; a purge q; a delete q": true,

		"a queue new": false, "a exchange new fanout": false, "a bind x q new": false, "a consume q c; a consume q d": false,
	} {
		s := newScript(t, 2)
		s.runAll(existing)
		s.send(s.epochs["n1"], command.Command{Op: command.Alarm, Payload: []byte(OutOfMemory)}.Append(nil))
		if refused := refusalOf(t, s, lines); allowed && refused != "" || !allowed && !strings.Contains(refused, "out of memory") {
			t.Errorf("%s: the refusal was %q", lines, refused)
		}
	}
}
