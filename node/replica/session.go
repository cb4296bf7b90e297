package replica

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"warren/fsm"
	"warren/fsm/command"
	"warren/node/allowance"
)

// Receiver takes the effects addressed to one handle. Apply calls it, so it must not block.
type Receiver interface {
	// Receive copies effects. It returns true to have Flush called once the entry's other
	// effects are handed out, so that they can share a write.
	Receive(effects []fsm.Effect) (needsFlush bool)
	Flush()
}

// Session is one epoch of this node. Its commands take effect once each, in the order of their
// source, whoever leads. When it ends, all that it had open is gone.
type Session struct {
	epoch   command.Epoch
	ctx     context.Context
	end     context.CancelCauseFunc
	batches *batcher
	open    atomic.Bool // To clients.
	own     *Source     // For the node's own commands.

	lastHandle atomic.Uint64

	mu        sync.Mutex
	receivers map[command.Handle]Receiver
	unflushed []Receiver // Reused by dispatch.
}

func newSession(epoch command.Epoch, room *allowance.Allowance, format func() uint32, propose func([]byte), committed func(time.Duration)) *Session {
	s := &Session{
		epoch:     epoch,
		batches:   newBatcher(epoch, room, format, propose, committed),
		receivers: map[command.Handle]Receiver{},
	}
	s.ctx, s.end = context.WithCancelCause(context.Background())
	context.AfterFunc(s.ctx, s.batches.close)
	s.own = s.NewSource()
	return s
}

// Context ends with the session, and its cause says why.
func (s *Session) Context() context.Context { return s.ctx }

// NewSource returns a new ordered stream of commands.
func (s *Session) NewSource() *Source { return &Source{batcher: s.batches} }

// Register returns a new handle whose effects go to r, up to its Closed or Result.
func (s *Session) Register(r Receiver) command.Handle {
	handle := command.Handle(s.lastHandle.Add(1))
	s.mu.Lock()
	defer s.mu.Unlock()
	s.receivers[handle] = r
	return handle
}

func (s *Session) unregister(handle command.Handle) {
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.receivers, handle)
}

// dispatch hands each run of effects for one handle to its receiver.
func (s *Session) dispatch(effects []fsm.Effect) {
	s.mu.Lock()
	for len(effects) > 0 {
		to, n := effects[0].To, 1
		for n < len(effects) && effects[n].To == to {
			n++
		}
		if to.Epoch == s.epoch {
			s.hand(to.Handle, effects[:n])
		}
		effects = effects[n:]
	}
	s.mu.Unlock()
	for _, r := range s.unflushed {
		r.Flush()
	}
	clear(s.unflushed)
	s.unflushed = s.unflushed[:0]
}

func (s *Session) hand(to command.Handle, effects []fsm.Effect) {
	r := s.receivers[to]
	if r == nil {
		return
	}
	if r.Receive(effects) {
		s.unflushed = append(s.unflushed, r)
	}
	if last := effects[len(effects)-1].Kind; last == fsm.Closed || last == fsm.Result {
		delete(s.receivers, to)
	}
}
