package replica

import (
	"io"

	"warren/cluster"
	"warren/fsm"
	"warren/fsm/command"
)

// maxHeadBytes is more than can come before a stored message's body: the properties fill a frame
// at most, and the keys of CC and BCC come out of them.
const maxHeadBytes = 260 << 10

// Body is what is left to read of a message's body. It holds no memory, so a client may take its
// time, but reading gives cluster.ErrReclaimed if the message has died and gone meanwhile.
type Body struct {
	group *cluster.Group
	ref   cluster.Ref
}

// Open is Load for a message of any size: into gets only as much of the body as is at hand.
// It returns the whole body too.
func (r *Replica) Open(d *fsm.Delivery, into *command.Message) (Body, error) {
	head := d
	if d.Ref.Size > maxHeadBytes {
		head = new(*d)
		head.Ref.Size = maxHeadBytes
	}
	if err := r.Load(head, into); err != nil {
		return Body{}, err
	}
	body := Body{r.group, cluster.Ref(d.Ref)}
	body.Skip(int(head.Ref.Size) - len(into.Body))
	return body, nil
}

// Keep is Load for a message that is to be kept: it holds little more memory than its own size.
func (r *Replica) Keep(d *fsm.Delivery) (*command.Message, error) {
	m := new(command.Message)
	if err := r.Load(d, m); err != nil || len(m.Body) >= loneBytes {
		return m, err
	}
	return m.Clone(), nil
}

// Len returns how many bytes are left.
func (b *Body) Len() int { return int(b.ref.Size) }

// Skip passes over n bytes.
func (b *Body) Skip(n int) { b.ref.Offset, b.ref.Size = b.ref.Offset+uint32(n), b.ref.Size-uint32(n) }

// Next returns up to n more bytes. The caller must not change them, nor keep them for long, since
// they hold a whole entry of the log in memory.
func (b *Body) Next(n int) ([]byte, error) {
	piece := b.ref
	piece.Size = uint32(min(n, b.Len()))
	b.Skip(int(piece.Size))
	return b.group.Read(piece)
}

// Read implements io.Reader.
func (b *Body) Read(p []byte) (int, error) {
	if b.Len() == 0 {
		return 0, io.EOF
	}
	piece, err := b.Next(len(p))
	return copy(p, piece), err
}
