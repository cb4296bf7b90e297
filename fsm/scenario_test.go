package fsm

import (
	"cmp"
	"flag"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"warren/amqpwire"
	"warren/fsm/command"
	"warren/fsm/feature"
)

var rewrite = flag.Bool("rewrite", false, "write what the scenarios give into their files")

const outputPrefix = "  > "

// TestScenarios runs each file on two replicas, one of which is restored after every line.
func TestScenarios(t *testing.T) {
	files, _ := filepath.Glob("testdata/scenarios/*.txt")
	if len(files) == 0 {
		t.Fatal("no scenarios")
	}
	for _, file := range files {
		t.Run(strings.TrimSuffix(filepath.Base(file), ".txt"), func(t *testing.T) {
			text, err := os.ReadFile(file)
			if err != nil {
				t.Fatal(err)
			}
			want := strings.Split(strings.TrimSpace(strings.ReplaceAll(string(text), "\r\n", "\n")), "\n")
			got := playScenario(t, want)
			if *rewrite {
				if err := os.WriteFile(file, []byte(strings.Join(got, "\n")+"\n"), 0o644); err != nil {
					t.Fatal(err)
				}
				return
			}
			got, want = append(got, "(the end)"), append(want, "(the end)")
			for i := range min(len(got), len(want)) {
				if got[i] != want[i] {
					t.Fatalf("%s:%d:\n got %s\nwant %s", file, i+1, got[i], want[i])
				}
			}
		})
	}
}

func playScenario(t *testing.T, lines []string) (played []string) {
	s := newScript(t, 2)
	for i, text := range lines {
		if strings.HasPrefix(text, outputPrefix) {
			continue
		}
		played = append(played, text)
		var output []string
		switch l := parseLine(text); {
		case text == "" || text[0] == '#':
		case l.word(0) == "reset":
			s = newScriptAt(t, 2, cmp.Or(uint32(l.number(1)), feature.Latest))
		case l.word(0) == "count":
			output = s.show(l.word(1))[:1]
		case l.word(0) == "show":
			output = s.show(l.word(1))
		default:
			s.run(text)
			output = s.describeAll(s.takeEffects())
			if err := s.check(); err != nil {
				t.Fatalf("line %d, %s: %v", i+1, text, err)
			}
		}
		for _, out := range output {
			played = append(played, outputPrefix+out)
		}
	}
	return played
}

func (s *script) check() error {
	if err := s.restore(1); err != nil {
		return err
	}
	for _, m := range s.replicas {
		if err := checkInvariants(m); err != nil {
			return err
		}
	}
	return nil
}

func (s *script) show(name string) []string {
	q := s.machine().vhosts.Get("/").queues.Get(name)
	if q == nil {
		return []string{"no such queue"}
	}
	ready := q.ready.Totals.Messages
	lines := []string{fmt.Sprintf("%d ready, %d unacked, %d retrying", ready, q.unacked.Messages, q.held().Messages-ready)}
	if stuck := q.stuck().Messages; stuck > 0 {
		lines[0] += fmt.Sprintf(", %d dead letters wait", stuck)
	}
	for _, d := range q.peek(0, int(ready)) {
		lines = append(lines, s.describeMessage(d))
	}
	return lines
}

func (s *script) describeAll(effects []Effect) (lines []string) {
	for _, e := range effects {
		if text := s.describe(e); text != "" {
			lines = append(lines, strings.TrimSpace(s.names[e.To]+" "+text))
		}
	}
	if most := 20; len(lines) > most {
		return append(lines[:2], fmt.Sprintf("(%d more)", len(lines)-3), lines[len(lines)-1])
	}
	return lines
}

// describe leaves out the answers that only say that all went well.
func (s *script) describe(e Effect) string {
	switch detail := e.Detail.(type) {
	case *Failure:
		return fmt.Sprintf("fails in %d/%d: %s", detail.Cause.Class(), detail.Cause.Method(), detail.Err.Text)
	case *amqpwire.QueueDeclareOk:
		if detail.MessageCount+detail.ConsumerCount > 0 {
			return fmt.Sprintf("declare-ok %+v", *detail)
		}
	case *amqpwire.QueueDeleteOk, *amqpwire.QueuePurgeOk, *amqpwire.BasicCancel, *amqpwire.BasicGetEmpty, *amqpwire.TxCommitOk, *Parked, *Redriven, *Forgetful:
		return strings.NewReplacer("*amqpwire.", "", "*fsm.", "", "&{}", "", "&", "").Replace(fmt.Sprintf("%T %+v", detail, detail))
	case *Blockage:
		if e.Kind == Notice {
			return "log: " + detail.Error()
		}
		return "is blocked: " + detail.Error()
	case *Lifted:
		return "log: no longer " + detail.Reason
	case error:
		return detail.Error()
	}
	switch d := e.Delivery; {
	case e.Kind == Deliver && d.Consumer == "":
		return fmt.Sprintf("gets #%d (%d left) %s", d.Tag, e.Count, s.describeMessage(d))
	case e.Kind == Deliver:
		return fmt.Sprintf("%s #%d %s", d.Consumer, d.Tag, s.describeMessage(d))
	case e.Kind == Pause:
		return "pauses"
	case e.Kind == Resume:
		return "resumes"
	case e.Kind == Result && s.names[e.To] == "admin" && fullEffort.steps < 1000:
		return "is done"
	case e.Kind == Return:
		return "return " + s.describeMessage(d)
	case e.Kind == Confirm:
		return fmt.Sprint("confirm ", e.Count)
	case e.Kind == Nack:
		return fmt.Sprint("nack ", e.Count)
	}
	return ""
}

func (w *world) render(d Delivery) (m command.Message) {
	stored, _ := w.log.Read(d.Ref)
	if err := d.Render(stored, &m); err != nil {
		w.tb.Fatal(err)
	}
	return m
}

func (s *script) describeMessage(d Delivery) string {
	m := s.render(d)
	p, err := amqpwire.ParseProperties(m.Properties)
	if err != nil {
		s.tb.Fatal(err)
	}
	headers, err := p.Headers.Decode()
	if err != nil {
		s.tb.Fatal(err)
	}
	text := strings.TrimRight(string(m.Body), ".")
	if len(m.Exchange) > 0 || d.history != nil {
		text += fmt.Sprintf(" via %s:%s", m.Exchange, m.RoutingKey)
	}
	if d.Redelivered {
		text += " redelivered"
	}
	if len(p.Expiration) > 0 {
		text += " expiration=" + string(p.Expiration)
	}
	for _, name := range slices.Sorted(maps.Keys(headers)) {
		if deaths, ok := headers[name].([]any); ok && name == "x-death" && d.history != nil {
			text += describeDeaths(deaths)
		} else if !strings.Contains(name, "-death-") && name != "padding" { // Package death tests the first and the last.
			text += fmt.Sprintf(" %s=%v", name, headers[name])
		}
	}
	return text
}

func describeDeaths(deaths []any) (text string) {
	for _, entry := range deaths {
		d := entry.(amqpwire.Table)
		text += fmt.Sprintf(" (%v in %v x%v from %v:%v)", d["reason"], d["queue"], d["count"], d["exchange"], d["routing-keys"])
	}
	return text
}
