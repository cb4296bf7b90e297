package replica

import (
	"context"
	"fmt"
	"sync"

	"google.golang.org/protobuf/proto"

	"warren/cluster/wake"
	"warren/fsm"
	"warren/fsm/command"
	"warren/proto/adminpb"
)

// importPartBytes is how much of a large import the machine checks at a time.
const importPartBytes = 8 << 10

// Sync returns once the replica holds all that was committed before the call.
func (r *Replica) Sync(ctx context.Context) error {
	_, err := r.request(ctx, func(s *Session, h command.Handle) error {
		s.own.Submit(command.Command{Op: command.Barrier, Handle: h}.Append(nil))
		return nil
	})
	return err
}

// Admin applies a command and returns the machine's result.
func (r *Replica) Admin(ctx context.Context, admin *adminpb.Command) (any, error) {
	return r.request(ctx, func(s *Session, h command.Handle) error {
		if put := admin.GetPut(); r.Features().SplitWork && proto.Size(put) > importPartBytes {
			commands, err := command.AppendPut(nil, h, put, importPartBytes)
			s.NewSource().Submit(commands) // So that the node's other commands need not wait behind it.
			return err
		}
		payload, err := proto.Marshal(admin)
		if err != nil {
			return err
		}
		request := command.Command{Op: command.Admin, Handle: h, Payload: payload}
		p := NewParcel(request.MaxSize())
		p.Commands = request.Append(p.Commands)
		s.own.submit(submission{Parcel: p}, false)
		return nil
	})
}

// request returns the result of what submit sends under a new handle. If that fails, it must have
// sent nothing.
func (r *Replica) request(ctx context.Context, submit func(*Session, command.Handle) error) (any, error) {
	box, err := r.newMailbox(ctx)
	if err != nil {
		return nil, err
	}
	if err := submit(box.session, box.handle); err != nil {
		box.session.unregister(box.handle)
		return nil, err
	}
	effect, err := box.next(ctx)
	if err != nil {
		return nil, err
	}
	if err, ok := effect.Detail.(error); ok {
		return nil, err
	}
	return effect.Detail, nil
}

// mailbox holds the effects of one handle for a goroutine that waits for them.
type mailbox struct {
	session *Session
	handle  command.Handle
	arrived wake.Signal

	mu      sync.Mutex
	effects []fsm.Effect
}

// newMailbox waits for room among the node's own commands first.
func (r *Replica) newMailbox(ctx context.Context) (*mailbox, error) {
	session, err := r.Session()
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	defer context.AfterFunc(session.ctx, func() { cancel(ErrNotReady) })()
	if err := session.own.Wait(ctx, false); err != nil {
		return nil, err
	}
	box := &mailbox{session: session, arrived: wake.New()}
	box.handle = session.Register(box)
	return box, nil
}

func (m *mailbox) Receive(effects []fsm.Effect) bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.effects = append(m.effects, effects...)
	return true
}

func (m *mailbox) Flush() { m.arrived.Raise() }

// next returns the next effect, and a Fail as its *amqpwire.Error.
func (m *mailbox) next(ctx context.Context) (fsm.Effect, error) {
	for {
		if effect, ok := m.pop(); ok {
			if effect.Kind == fsm.Fail {
				return effect, effect.Detail.(*fsm.Failure).Err
			}
			return effect, nil
		}
		select {
		case <-m.arrived:
		case <-ctx.Done():
			return fsm.Effect{}, context.Cause(ctx)
		case <-m.session.ctx.Done():
			return fsm.Effect{}, fmt.Errorf("%w; the request may still take effect", ErrNotReady)
		}
	}
}

func (m *mailbox) pop() (effect fsm.Effect, ok bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if len(m.effects) == 0 {
		return effect, false
	}
	effect, m.effects = m.effects[0], m.effects[1:]
	return effect, true
}
