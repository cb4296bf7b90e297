package bench

import (
	"fmt"
	"math"
	"sync/atomic"
	"time"

	"warren/amqpwire"
	"warren/cluster/wake"
	"warren/cmd/internal/amqpclient"
)

// settledSlot marks a message in publisher.sentAt that has had its confirm.
const settledSlot = -1

type publisher struct {
	*run
	id      int
	channel *amqpclient.Channel
	message *message
	quota   int64 // How many to send, unless stopped first.

	// Messages below settled have had their confirm. From there to sent they are in sentAt,
	// a ring the size of the window, where the reading goroutine owns their slots.
	sent, settled atomic.Int64
	sentAt        []time.Duration
	confirmTimes  tally
	room          wake.Signal // Signals that settled has risen.
}

func newPublisher(r *run, id int) *publisher {
	p := &publisher{
		run: r, id: id, message: newMessage(r.topology, id%r.Queues), quota: math.MaxInt64,
		confirmTimes: tally{into: &r.confirmed}, room: wake.New(),
	}
	if r.Backlog > 0 {
		p.quota = int64((r.Backlog + r.Publishers - 1 - id) / r.Publishers)
	}
	if r.confirms() {
		p.sentAt = make([]time.Duration, r.Window)
	}
	return p
}

func (p *publisher) open(conn *amqpclient.Conn) (err error) {
	if p.channel, err = conn.Open(amqpclient.Handler{Confirm: p.confirm, Idle: p.room.Raise}); err != nil {
		return err
	}
	switch {
	case p.confirms():
		return p.channel.Do(&amqpwire.ConfirmSelect{})
	case p.Transaction > 0:
		return p.channel.Do(&amqpwire.TxSelect{})
	}
	return nil
}

// publish sends until the run stops it, and returns once the broker has answered for it all.
func (p *publisher) publish() error {
	// Paced publishers are spread over one interval, so that they do not all send at once.
	start := p.now()
	if p.Rate > 0 {
		start += time.Duration(float64(p.id) / float64(p.Publishers) / p.Rate * float64(time.Second))
	}
	for p.sent.Load() < p.quota && p.publishing.Err() == nil {
		count := min(p.burstSize(), p.quota-p.sent.Load(), p.awaitTurn(start))
		if count = min(count, p.awaitRoom()); count > 0 {
			if err := p.sendBurst(count); err != nil {
				return err
			}
		}
	}
	for p.confirms() && p.settled.Load() < p.sent.Load() {
		select {
		case <-p.room:
		case <-p.ctx.Done():
			return p.ctx.Err()
		}
	}
	// Without confirms, only a round trip shows that the broker has read everything.
	return p.channel.Do(&amqpwire.BasicQos{})
}

// burstSize is the most messages that share a write and a reading of the clock.
func (p *publisher) burstSize() int64 {
	if p.Transaction > 0 {
		return int64(p.Transaction)
	}
	const framing = 100 // About what a publish takes besides its properties and body.
	return int64(max(amqpclient.FlushSize/(p.Size+len(p.message.encoded)+framing), 1))
}

// awaitTurn returns how many messages the rate allows now, or sleeps until the next and returns 0.
func (p *publisher) awaitTurn(start time.Duration) int64 {
	if p.Rate == 0 {
		return math.MaxInt64
	}
	behind := (p.now()-start).Seconds()*p.Rate - float64(p.sent.Load())
	if behind >= 0 {
		return int64(min(behind, maxWindow)) + 1
	}
	const longestNap = 0.1 // Seconds, after which a stop is noticed.
	time.Sleep(time.Duration(min(-behind/p.Rate, longestNap) * float64(time.Second)))
	return 0
}

// awaitRoom returns how many messages the window allows, or 0 if the run stops first.
func (p *publisher) awaitRoom() int64 {
	if !p.confirms() {
		return math.MaxInt64
	}
	for {
		if room := int64(p.Window) - p.sent.Load() + p.settled.Load(); room > 0 {
			return room
		}
		select {
		case <-p.room:
		case <-p.publishing.Done():
			return 0
		}
	}
}

func (p *publisher) sendBurst(count int64) error {
	s := stamp{publisher: p.id, sequence: p.sent.Load(), sent: p.now()}
	end := s.sequence + count
	for i := s.sequence; i < end && p.confirms(); i++ {
		p.sentAt[i%int64(p.Window)] = s.sent
	}
	p.sent.Store(end)
	p.published.Add(count)

	for m := p.message; s.sequence < end; s.sequence++ {
		m.restamp(s)
		if err := p.channel.Publish(&m.method, m.encoded, m.body); err != nil {
			return err
		}
	}
	if p.Transaction == 0 {
		return p.channel.Flush()
	}
	if err := p.channel.Do(&amqpwire.TxCommit{}); err != nil {
		return err
	}
	p.confirmed.add(p.now()-s.sent, count)
	return nil
}

func (p *publisher) confirm(tag uint64, multiple, ack bool) {
	settled, sent := p.settled.Load(), p.sent.Load()
	if !p.confirms() || tag > uint64(sent) {
		p.fail(fmt.Errorf("the broker confirmed message %d, which was never sent", tag))
		return
	}
	first, now, window := settled, p.now(), int64(p.Window)
	if !multiple {
		first = max(settled, int64(tag)-1)
	}
	for i := first; i < int64(tag); i++ {
		slot := &p.sentAt[i%window]
		switch {
		case *slot == settledSlot:
		case ack:
			p.confirmTimes.add(now - *slot)
		default:
			p.nacked.Add(1)
		}
		*slot = settledSlot
	}
	p.confirmTimes.flush()
	for settled < sent && p.sentAt[settled%window] == settledSlot {
		settled++
	}
	p.settled.Store(settled)
}
