// Package dedup remembers the message IDs that a queue has taken lately.
package dedup

import (
	"crypto/sha256"
	"encoding/binary"

	"warren/amqpwire"
	"warren/fsm/codec"
	"warren/fsm/sorted"
)

const header = "x-deduplication-header"

// What a Cache costs.
const (
	EntryMemory = 136 // For each that Len counts.
	CacheMemory = 768 // Once, unless it is empty.
)

// ID is a digest of a message's ID: small, free of pointers, and too long to collide.
type ID [2]uint64

// IDOf returns the ID in the x-deduplication-header header, else that in message_id.
func IDOf(p *amqpwire.Properties) (ID, bool) {
	text := p.MessageID
	if value, ok := p.Headers.Get(header); ok {
		if text, ok = value.Bytes(); !ok {
			text = encode(value)
		}
	}
	if len(text) == 0 {
		return ID{}, false
	}
	sum := sha256.Sum256(text)
	return ID{binary.BigEndian.Uint64(sum[:]), binary.BigEndian.Uint64(sum[8:])}, true
}

// encode gives the same bytes for an integer of any width, and none for void.
func encode(value amqpwire.RawValue) []byte {
	decoded := value.Decode()
	if decoded == nil {
		return nil
	}
	if n, ok := value.Int(); ok {
		decoded = n
	}
	return amqpwire.AppendTable(nil, amqpwire.Table{"": decoded})
}

// Cache holds IDs and when each was taken. The zero Cache is empty.
type Cache struct {
	times sorted.Index[ID, int64]
	order sorted.List[entry]
}

type entry struct {
	time int64
	id   ID
}

func (e entry) Before(other entry) bool { return e.time < other.time }

// Len returns how many times Add was called, less those of DropOldest.
func (c *Cache) Len() int { return c.order.Len() }

// TakenAfter reports whether an ID was taken later than a time.
func (c *Cache) TakenAfter(id ID, time int64) bool {
	taken, ok := c.times.Lookup(id)
	return ok && taken > time
}

// Add remembers an ID. Times must not go back.
func (c *Cache) Add(id ID, now int64) {
	c.times.Put(id, now)
	c.order.Append(entry{now, id})
}

// Oldest returns the earliest time of a cache that is not empty.
func (c *Cache) Oldest() int64 { return c.order.First().time }

// DropOldest forgets the earliest ID, unless it was taken again since.
func (c *Cache) DropOldest() {
	if e := c.order.PopFirst(); c.times.Get(e.id) == e.time {
		c.times.Delete(e.id)
	}
	if c.order.Len() == 0 {
		*c = Cache{}
	}
}

// Code codes the cache.
func (c *Cache) Code(coder *codec.Coder) {
	codec.List(coder, &c.order, func(coder *codec.Coder, e *entry, last *int64) {
		codec.Delta(coder, &e.time, last)
		codec.Int(coder, &e.id[0])
		codec.Int(coder, &e.id[1])
	})
	if coder.Reading() {
		for e := range c.order.All() {
			c.times.Put(e.id, e.time)
		}
	}
}
