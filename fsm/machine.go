// Package fsm holds the replicated state: exchanges, bindings, queues, and the connections,
// channels and consumers of every node.
//
// Equal logs must give equal state and effects, so it reads no clock, socket, file or random
// source, starts no goroutine, and never lets map order reach a result. A replica restored from
// a snapshot must behave as one that applied every entry.
package fsm

import (
	"fmt"

	"warren/amqpwire"
	"warren/fsm/access"
	"warren/fsm/backlog"
	"warren/fsm/command"
	"warren/fsm/feature"
	"warren/fsm/sorted"
)

// Ref locates an encoded command.Message inside a log entry. It is the same on every node.
type Ref = backlog.Ref

// Bodies reads stored messages, also those of the entry being applied.
type Bodies interface {
	// Read returns bytes that nobody changes. An error stops the node.
	Read(Ref) ([]byte, error)
}

// Machine is the state of a cluster. Apply and Snapshot need it to themselves; the other methods
// only read.
type Machine struct {
	features feature.Set
	openings uint64
	now      int64  // Log time, in milliseconds.
	wall     int64  // Unix time, in milliseconds. For display only.
	serial   uint64 // The last number given out, as an ID or to break a tie.

	access *access.State
	vhosts sorted.Map[string, *vhost]
	epochs sorted.Map[command.Epoch, *epoch]
	usage  map[string]usage // By user.

	timers   sorted.List[timer]
	dying    sorted.List[deadLetter]
	redrives sorted.Map[uint64, *redrive]
	desk     desk

	account   account
	budget    budget
	blockages map[Blockage]int // How many connections each holds up.

	counters   Counters
	unroutable []Unroutable // The latest first.
	liveBytes  int64
	enqueues   uint64

	bodies       Bodies
	snapshotSize int // Of the last, without its messages.
	step
}

// step is what Apply works with. Nothing in it affects a later call.
type step struct {
	out      []Effect
	err      error // It stops the node.
	effort   effort
	confirms confirmRun
	heldBack bool // The first dead letter waits for a change, which no tick would bring.

	freeCopies int    // How many more messages may be enqueued without a look at the budget.
	replayed   *inbox // Where the command comes from, if it has waited.

	touched []*queue   // They may have messages to deliver or drop.
	resumed []*channel // They may have room for consumers that were waiting.

	envelope    envelope
	router      router
	lastChannel *channel
	lastDeath   sharedDeath
	lastCopy    sharedCopy
	lastArgs    sharedArgs

	ack    amqpwire.BasicAck
	nack   amqpwire.BasicNack
	reject amqpwire.BasicReject
}

// New returns the state of a cluster that is not founded yet.
func New(bodies Bodies) *Machine {
	m := &Machine{
		features: feature.Of(feature.Oldest), access: new(access.State), bodies: bodies,
		usage: make(map[string]usage), blockages: make(map[Blockage]int),
	}
	m.reviewBudget()
	return m
}

// Openings returns how many epochs were ever opened.
func (m *Machine) Openings() uint64 { return m.openings }

// Founded reports whether the cluster has had its first epoch.
func (m *Machine) Founded() bool { return m.openings > 0 }

// Access returns the users, virtual hosts and permissions. The value never changes.
func (m *Machine) Access() *access.State { return m.access }

// LiveBytes returns the stored size of all messages, each counted once per queue that holds it.
func (m *Machine) LiveBytes() int64 { return m.liveBytes }

// Enqueues returns how many times this replica has routed a message to a queue, whether or not
// the queue took it.
func (m *Machine) Enqueues() uint64 { return m.enqueues }

func (m *Machine) nextSerial() uint64 {
	m.serial++
	return m.serial
}

// read returns stored bytes. A failure stops the node.
func (m *Machine) read(ref Ref) ([]byte, bool) {
	stored, err := m.bodies.Read(ref)
	if err != nil {
		m.stop(fmt.Errorf("read offset %d of log entry %d: %w", ref.Offset, ref.Index, err))
	}
	return stored, err == nil
}

// shedScratch drops working memory that a burst has made large, or that may point to deleted queues.
func (s *step) shedScratch() {
	const kept = 4096
	if cap(s.touched) > kept {
		s.touched = nil
	}
	if cap(s.router.matches)+cap(s.router.queues)+cap(s.router.exchanges.Items) > kept {
		s.router = router{}
	}
	s.envelope = envelope{} // It points into a log entry.
}
