package fsm_test

import (
	"bytes"
	"compress/gzip"
	"encoding/gob"
	"errors"
	"fmt"
	"hash/crc32"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"warren/amqpwire"
	"warren/fsm"
	"warren/fsm/command"
	"warren/fsm/refusal"
)

// recording is a log and what the build of commit c086a7f made of it, as gob in gzip.
//
// The logs come from the scenarios, from random scripts with an operator's requests mixed in,
// and from loads that exceed the real budgets. That build applied them and summed up each outcome
// with replica.apply. Nodes of both builds share clusters, so a difference is a fault in the
// machine: never record these files again.
type recording []entry

type entry struct {
	Origin   string // The lines of the script that led to it.
	Time     int64
	Proposal []byte

	Outcome  uint32 // The checksum of its effects and of the next deadline.
	State    uint32 // The checksum of the snapshot after it, or 0 if none was taken.
	Snapshot []byte // That snapshot, now and then.
}

const (
	proposalOffset = 7
	firstWallTime  = 1_893_456_000_000
)

// TestReplay applies each recorded log from its start, and from each snapshot to the next.
func TestReplay(t *testing.T) {
	files, _ := filepath.Glob("testdata/format1/*.gz")
	if len(files) == 0 {
		t.Fatal("no recordings")
	}
	for _, file := range files {
		t.Run(strings.TrimSuffix(filepath.Base(file), ".gz"), func(t *testing.T) {
			t.Parallel()
			log := readRecording(t, file)
			whole := &replica{log: log, machine: fsm.New(log), since: "the start"}
			var restored *replica
			for i, e := range log {
				whole.check(t, i)
				if restored != nil {
					restored.check(t, i)
				}
				if e.Snapshot != nil {
					restored = log.restore(t, i)
				}
			}
		})
	}
}

func readRecording(t *testing.T, file string) (log recording) {
	compressed, err := os.ReadFile(file)
	if err != nil {
		t.Fatal(err)
	}
	plain, err := gzip.NewReader(bytes.NewReader(compressed))
	if err == nil {
		err = gob.NewDecoder(plain).Decode(&log)
	}
	if err != nil {
		t.Fatal(err)
	}
	return log
}

func (log recording) Read(ref fsm.Ref) ([]byte, error) {
	return log[ref.Index].Proposal[ref.Offset-proposalOffset:][:ref.Size], nil
}

func (log recording) restore(t *testing.T, i int) *replica {
	r := &replica{log: log, since: fmt.Sprintf("the snapshot of entry %d", i), lastAlike: i}
	var err error
	if r.machine, err = fsm.Restore(bytes.NewReader(log[i].Snapshot), log); err != nil {
		t.Fatalf("%s: %v", r.since, err)
	}
	r.checkState(t, i)
	return r
}

type replica struct {
	log       recording
	machine   *fsm.Machine
	since     string
	lastAlike int // The last entry after which the snapshots were seen to be equal.
	effects   []fsm.Effect
	text      []byte
}

func (r *replica) check(t *testing.T, i int) {
	outcome, err := r.apply(i)
	if err != nil {
		t.Fatalf("applied from %s, entry %d fails: %v\n%s", r.since, i, err, r.log.origins(i, i))
	}
	if crc32.ChecksumIEEE(outcome) != r.log[i].Outcome {
		t.Fatalf("applied from %s, entry %d is the first whose effects or next deadline differ. The last entries:\n%sIt now gives:\n%.4000q",
			r.since, i, r.log.origins(max(i-8, 0), i), strings.Split(string(outcome), "\n"))
	}
	if r.log[i].State != 0 {
		r.checkState(t, i)
	}
}

func (r *replica) checkState(t *testing.T, i int) {
	var snapshot bytes.Buffer
	if err := r.machine.Snapshot().Encode(&snapshot); err != nil {
		t.Fatal(err)
	}
	if crc32.ChecksumIEEE(snapshot.Bytes()) != r.log[i].State {
		t.Fatalf("applied from %s, the snapshot differs after entry %d. The entries since it was last alike:\n%s",
			r.since, i, r.log.origins(min(r.lastAlike+1, i), i))
	}
	r.lastAlike = i
}

func (log recording) origins(first, last int) string {
	var text strings.Builder
	for i := first; i <= last; i++ {
		fmt.Fprintf(&text, "  %d at %d ms: %s\n", i, log[i].Time, log[i].Origin)
	}
	return text.String()
}

// apply returns the outcome of an entry as text, which is valid until the next call. It names
// each field, so that the checksums hold when the types gain others.
func (r *replica) apply(i int) (outcome []byte, err error) {
	e := r.log[i]
	at := fsm.Meta{Index: uint64(i), Offset: proposalOffset, Time: e.Time, Wall: firstWallTime + e.Time}
	if r.effects, err = r.machine.Apply(at, e.Proposal, r.effects[:0]); err != nil {
		return nil, err
	}
	due, ok := r.machine.NextDeadline()
	r.text = fmt.Appendf(r.text[:0], "deadline %d %t", due, ok)
	for _, effect := range r.effects {
		r.text = fmt.Appendf(r.text, "\nto %d/%d kind %d count %d ", effect.To.Epoch, effect.To.Handle, effect.Kind, effect.Count)
		if effect.Kind != fsm.Deliver && effect.Kind != fsm.Return {
			r.text = appendDetail(r.text, effect.Detail)
		} else if r.text, err = r.log.appendDelivery(r.text, &effect.Delivery); err != nil {
			return nil, err
		}
	}
	return r.text, nil
}

func (log recording) appendDelivery(text []byte, d *fsm.Delivery) ([]byte, error) {
	var m command.Message
	stored, _ := log.Read(d.Ref)
	err := d.Render(stored, &m)
	return fmt.Appendf(text, "#%d for '%s' redelivered %t auto-ack %t via '%s' '%s' properties %s body %s",
		d.Tag, d.Consumer, d.Redelivered, d.AutoAck, m.Exchange, m.RoutingKey, m.Properties, m.Body), err
}

func appendDetail(text []byte, detail any) []byte {
	switch d := detail.(type) {
	case amqpwire.Method:
		return amqpwire.AppendMethod(fmt.Appendf(text, "method %d/%d ", d.ID().Class(), d.ID().Method()), d)
	case *fsm.Failure:
		return fmt.Appendf(text, "failure %d in %d/%d: %s", d.Err.Code, d.Cause.Class(), d.Cause.Method(), d.Err.Text)
	case *fsm.Parked:
		return fmt.Appendf(text, "parked from '%s' '%s' in '%s': %s", d.VHost, d.Queue, d.ParkingQueue, d.Reason)
	case *fsm.Redriven:
		return fmt.Appendf(text, "moved %d, no target %d, forbidden %d, full %d", d.Moved, d.NoTarget, d.Forbidden, d.Full)
	case error:
		if refused, ok := errors.AsType[*refusal.Error](d); ok {
			text = fmt.Appendf(text, "refusal %d of field '%s' in entry '%s' ", refused.Kind, refused.Field, refused.Entry)
		}
	}
	return fmt.Append(text, detail)
}
