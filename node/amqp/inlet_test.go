package amqp

import (
	"bytes"
	"errors"
	"io"
	"math/rand/v2"
	"testing"

	"warren/amqpwire"
	"warren/node/allowance"
)

// ragged gives a random part of what is asked for.
type ragged struct {
	io.Reader
	random *rand.Rand
}

func (r ragged) Read(p []byte) (int, error) {
	return r.Reader.Read(p[:min(len(p), 1<<r.random.IntN(19))])
}

// payloads reads a stream as a connection would, and joins what comes on each channel.
func payloads(t *testing.T, room *allowance.Allowance, stream io.Reader) (map[uint16][]byte, error) {
	c := &connection{server: &Server{Allowance: room}, root: new(channel), inlet: inlet{frameMax: maxFrameSize}}
	c.room.buffers.Share = room.Commands
	defer c.releaseRoom()
	joined := map[uint16][]byte{}
	for {
		frame, ok, err := c.inlet.next()
		if ok {
			joined[frame.Channel] = append(joined[frame.Channel], frame.Payload...)
			continue
		}
		if err != nil {
			return joined, err
		}
		if err := c.fitReadBuffer(); err != nil {
			t.Fatal(err)
		}
		if _, err := c.inlet.read(stream); err != nil {
			return joined, err
		}
	}
}

func TestFramesArriveWholeWhateverRoomThereIs(t *testing.T) {
	for seed := range uint64(40) {
		random, room, taken := rand.New(rand.NewPCG(seed, 0)), allowance.New(32<<20), int(seed%2)<<30
		room.Commands.Charge(taken)
		var stream []byte
		sent := map[uint16][]byte{}
		for channel := range uint16(100) {
			payload := make([]byte, random.IntN(1<<random.IntN(18)+1))
			for i := range payload {
				payload[i] = byte(i) + byte(channel)
			}
			sent[channel] = payload
			stream = amqpwire.AppendFrame(stream, amqpwire.Frame{Type: amqpwire.FrameType(1 + random.IntN(3)), Channel: channel, Payload: payload})
		}
		got, err := payloads(t, room, ragged{bytes.NewReader(stream), random})
		if !errors.Is(err, io.EOF) {
			t.Fatalf("seed %d: %v", seed, err)
		}
		for channel, payload := range sent {
			if !bytes.Equal(got[channel], payload) {
				t.Fatalf("seed %d: frame %d has %d bytes of %d, or wrong ones", seed, channel, len(got[channel]), len(payload))
			}
		}
		if left := room.Commands.Used() + room.SmallMessages.Used() - int64(taken); left != 0 {
			t.Fatalf("seed %d: %d bytes were not given back", seed, left)
		}
	}
}

func TestABodyInPiecesIsNotCompletedByAMalformedFrame(t *testing.T) {
	room := allowance.New(32 << 20)
	room.Commands.Charge(1 << 30)
	stream := amqpwire.AppendFrame(nil, amqpwire.Frame{Type: amqpwire.FrameBody, Payload: make([]byte, 10_000)})
	stream[len(stream)-1] = 0
	got, err := payloads(t, room, bytes.NewReader(stream))
	if e, ok := errors.AsType[*amqpwire.Error](err); !ok || e.Code != amqpwire.FrameError || len(got[0]) == 0 || len(got[0]) == 10_000 {
		t.Errorf("%d bytes, and then %v", len(got[0]), err)
	}
}
