package fsm

import (
	"bytes"
	"errors"
	"os"
	"strings"
	"testing"
	"unicode/utf8"

	"warren/amqpwire"
	"warren/fsm/command"
)

// busyCluster has something of everything that a snapshot holds.
const busyCluster = `
	a queue dead; a exchange x x-delayed-message x-delayed-type=headers; a bind x dead - h=1; a bind-exchange amq.topic x #;
	a queue q x-max-priority=3 x-message-ttl=500 x-dead-letter-exchange=x x-delayed-retry-min=50 x-message-deduplication=true;
	a queue mine exclusive x-max-length=1 x-overflow=reject-publish; a confirm; a qos 3; a consume q c x-consumer-timeout=900;
	a publish - q m1,m2,m3,m4,m5,m6 h=1; a publish - q m7 id=a; a publish x - later x-delay=100; a publish - nowhere m8;
	a nack 1 requeue; a reject 2; b tx; b get q; b ack 1`

func FuzzApply(f *testing.F) {
	s := newScript(f, 1)
	s.runAll(busyCluster)
	for _, entry := range s.log.entries {
		if p, _ := command.ParseProposal(entry); p.Control == nil {
			entry = p.Commands
		}
		f.Add(entry)
	}
	f.Add(command.Command{Op: command.Transaction, Handle: s.channel("b").Handle, Payload: publishes(0, parseLine("b publish - mine m1"))}.Append(nil))
	start := encode(f, s.machine().Snapshot())

	f.Fuzz(func(t *testing.T, input []byte) {
		w := newWorld(t, 0)
		w.log.entries, w.now = append(w.log.entries, s.log.entries...), s.now
		m, err := Restore(bytes.NewReader(start), &w.log)
		if err != nil {
			t.Fatal(err)
		}
		w.replicas = []*Machine{m}
		info, _ := m.Epoch(s.epochs["n1"])
		if trial, _ := Restore(bytes.NewReader(start), &w.log); stops(trial, &w.log, command.EncodeBatch(w.version(), info.Epoch, info.Sequence+1, input)) {
			return
		}
		w.send(s.epochs["n1"], input)
		w.wait(100)
		if err := checkInvariants(m); err != nil {
			t.Fatal(err)
		}
		if _, err := Restore(bytes.NewReader(encode(t, m.Snapshot())), &w.log); err != nil {
			t.Fatal(err)
		}
		w.log.entries = append(w.log.entries, input)
		at := Meta{Index: uint64(len(w.log.entries) - 1), Offset: entryPadding}
		if _, err := m.Apply(at, input, nil); err != nil && !errors.Is(err, command.ErrNewerFormat) {
			t.Fatal(err)
		}
	})
}

func TestRestoreRefusesATruncatedSnapshot(t *testing.T) {
	s := newScript(t, 1)
	s.runAll(busyCluster)
	whole := encode(t, s.machine().Snapshot())
	for size := range len(whole) {
		if _, err := Restore(bytes.NewReader(whole[:size]), nil); err == nil {
			t.Fatalf("restored %d of %d bytes", size, len(whole))
		}
	}
}

// The fixture is busyCluster as the first format stored it. Every later build must read it.
func TestAStoredSnapshotStillWorks(t *testing.T) {
	s := newScriptAt(t, 1, 1)
	s.runAll(busyCluster)
	stored, err := os.ReadFile("testdata/format1.snapshot")
	if err != nil {
		t.Fatal(err)
	}
	restored, err := Restore(bytes.NewReader(stored), &s.log)
	if err != nil {
		t.Fatal(err)
	}
	s.replicas = append(s.replicas, restored)
	s.run("b commit")
	s.run("n2/c consume dead c")
	s.run("wait 1000")
	if got := len(s.takeEffects()); got < 10 || restored.LiveBytes() != s.machine().LiveBytes() {
		t.Fatalf("%d effects, and %d live bytes of %d", got, restored.LiveBytes(), s.machine().LiveBytes())
	}
}

type brokenDisk struct{ err error }

func (d brokenDisk) Read(Ref) ([]byte, error) { return nil, d.err }

func TestAStorageErrorStopsTheMachine(t *testing.T) {
	s := newScript(t, 1)
	s.runAll("a queue q x-message-ttl=1 x-dead-letter-exchange=; a publish - q m1")
	disk := brokenDisk{errors.New("bad sector")}
	s.machine().bodies = disk
	if effects, err := s.machine().Apply(Meta{Time: s.now + 1}, nil, nil); !errors.Is(err, disk.err) || len(effects) > 0 {
		t.Fatalf("got %v, %v", effects, err)
	}
}

func TestALateOpeningRevivesNothing(t *testing.T) {
	s := newScript(t, 1)
	opening, ended := s.log.entries[1], s.epochs["n2"]
	s.run("end n2")
	s.apply(opening)
	if _, live := s.machine().Epoch(ended); live || len(s.machine().Epochs()) != 1 {
		t.Fatalf("the epochs are %v", s.machine().Epochs())
	}
}

func TestAnAlarmEndsWithItsEpoch(t *testing.T) {
	s := newScript(t, 2)
	s.send(s.epochs["n2"], command.Command{Op: command.Alarm, Payload: []byte("low on disk")}.Append(nil))
	if err := s.restore(1); err != nil || s.replicas[1].Alarm() != "low on disk" {
		t.Fatalf("got %q, %v", s.replicas[1].Alarm(), err)
	}
	if s.run("end n2"); s.machine().Alarm() != "" {
		t.Fatal("the alarm is still on")
	}
}

func TestDeliveriesWaitForTheSocket(t *testing.T) {
	s := newScript(t, 1)
	s.runAll("a queue q; a consume q c1 auto-ack; a consume q c2; a publish - q m" + strings.Repeat(",m", command.DeliveryWindow+9))
	if ready := s.machine().vhosts.Get("/").queues.Get("q").ready.Len(); ready != 10 {
		t.Fatalf("%d messages are held back", ready)
	}
	s.run("a written 3")
	want := "a c1 #8193 m, a c2 #8194 m, a c1 #8195 m"
	if got := strings.Join(s.describeAll(s.takeEffects()), ", "); got != want {
		t.Fatalf("got %s, want %s", got, want)
	}
}

func TestLongParkingNamesStayApart(t *testing.T) {
	for _, stem := range []string{strings.Repeat("q", 250), strings.Repeat("队", 83)} {
		a, b := ParkingName(stem+"a"), ParkingName(stem+"b")
		if a == b || len(a) > amqpwire.MaxShortString || !utf8.ValidString(a) || !strings.HasPrefix(a, parkingPrefix+stem[:200]) {
			t.Errorf("got %q and %q", a, b)
		}
	}
}
