package backlog

import (
	"warren/fsm/codec"
	"warren/fsm/death"
)

// Ref locates an encoded command.Message inside a log entry. It is the same on every node.
type Ref struct {
	Index        uint64
	Offset, Size uint32
}

// Part returns the reference to size bytes from an offset within r.
func (r Ref) Part(offset, size int) Ref {
	return Ref{Index: r.Index, Offset: r.Offset + uint32(offset), Size: uint32(size)}
}

// Code codes the reference.
func (r *Ref) Code(c *codec.Coder) {
	codec.Int(c, &r.Index)
	codec.Int(c, &r.Offset)
	codec.Int(c, &r.Size)
}

// Marks holds how often a delivery of a message has come back, and a flag.
type Marks uint32

// Delayed marks a message that has waited out its x-delay.
const Delayed Marks = 1 << 31

// Returns is how many deliveries have come back.
func (m Marks) Returns() uint32 { return uint32(m &^ Delayed) }

// Returned counts one more.
func (m Marks) Returned() Marks { return m&Delayed | min(m&^Delayed+1, Delayed-1) }

// Fresh forgets the deliveries.
func (m Marks) Fresh() Marks { return m & Delayed }

// Slot is all that is kept of a plain message: 32 bytes, and no pointer.
type Slot struct {
	Place    uint64 // Orders the messages of a queue. One that is requeued keeps it.
	Ref      Ref
	BodySize uint32
	Marks    Marks
}

// Head returns the reference to the message without its body, which is all that routing reads.
func (s *Slot) Head() Ref { return s.Ref.Part(0, int(s.Ref.Size-s.BodySize)) }

// Before orders slots by place.
func (s Slot) Before(other Slot) bool { return s.Place < other.Place }

// Message is a reference to a stored message, and what one queue knows of it.
type Message struct {
	Slot
	Deadline int64 // The log time at which it expires, or 0.
	History  *death.History
}

// ExpiredAt reports whether the message's deadline has come.
func (m *Message) ExpiredAt(now int64) bool { return m.Deadline != 0 && m.Deadline <= now }

// Code codes a message of a series by its difference from the last.
func (m *Message) Code(c *codec.Coder, last *Message) {
	codeSlot(c, &m.Slot, &last.Slot)
	codec.Delta(c, &m.Deadline, &last.Deadline)
	death.Code(c, &m.History, &last.History)
}

func codeSlot(c *codec.Coder, s, last *Slot) {
	codec.Delta(c, &s.Place, &last.Place)
	codec.Delta(c, &s.Ref.Index, &last.Ref.Index)
	codec.Delta(c, &s.Ref.Offset, &last.Ref.Offset)
	codec.Delta(c, &s.Ref.Size, &last.Ref.Size)
	codec.Delta(c, &s.BodySize, &last.BodySize)
	codec.Delta(c, &s.Marks, &last.Marks)
}

// Totals sums up some messages.
type Totals struct {
	Messages    int64
	BodyBytes   int64
	StoredBytes int64 // With properties and routing keys.
}

// Add counts a message in.
func (t *Totals) Add(s *Slot) {
	t.Messages++
	t.BodyBytes += int64(s.BodySize)
	t.StoredBytes += int64(s.Ref.Size)
}

// Subtract counts a message out.
func (t *Totals) Subtract(s *Slot) {
	t.Messages--
	t.BodyBytes -= int64(s.BodySize)
	t.StoredBytes -= int64(s.Ref.Size)
}

// Include counts other messages in.
func (t *Totals) Include(other Totals) {
	t.Messages += other.Messages
	t.BodyBytes += other.BodyBytes
	t.StoredBytes += other.StoredBytes
}

// Exclude counts other messages out.
func (t *Totals) Exclude(other Totals) {
	t.Include(Totals{-other.Messages, -other.BodyBytes, -other.StoredBytes})
}

// Code codes the totals.
func (t *Totals) Code(c *codec.Coder) {
	codec.Int(c, &t.Messages)
	codec.Int(c, &t.BodyBytes)
	codec.Int(c, &t.StoredBytes)
}
