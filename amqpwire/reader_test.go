package amqpwire

import (
	"bytes"
	"errors"
	"io"
	"math/rand/v2"
	"testing"
	"testing/iotest"
)

// A burstSource gives out its bytes as a socket would: at most burst of them to one read.
type burstSource struct {
	data        []byte
	burst       func() int
	largestRead int
}

func (s *burstSource) Read(p []byte) (int, error) {
	s.largestRead = max(s.largestRead, len(p))
	if len(s.data) == 0 {
		return 0, io.EOF
	}
	n := copy(p, s.data[:min(len(s.data), s.burst())])
	s.data = s.data[n:]
	return n, nil
}

// reencode reads frames until an error, and returns their bytes.
func reencode(r *Reader) ([]byte, error) {
	var out []byte
	for {
		f, err := r.Next()
		if err != nil {
			return out, err
		}
		out = AppendFrame(out, f)
	}
}

func TestFramesSurviveAnySplit(t *testing.T) {
	const frameMax = 1 << 19 // Above the largest pooled buffer.
	for seed := range uint64(20) {
		source := rand.NewChaCha8([32]byte{byte(seed)})
		random := rand.New(source)
		var stream []byte
		for i := range 60 {
			payload := make([]byte, random.IntN(1<<random.IntN(20)))
			_, _ = source.Read(payload)
			stream = AppendFrame(stream, Frame{FrameBody, uint16(i), payload})
		}
		burst := func() int { return 1 + random.IntN(1<<random.IntN(20)) }
		got, err := reencode(NewReader(&burstSource{data: stream, burst: burst}, frameMax))
		if !errors.Is(err, io.EOF) || !bytes.Equal(got, stream) {
			t.Fatalf("seed %d: read %d of %d bytes, %v", seed, len(got), len(stream), err)
		}
	}
}

func TestBufferGrowsUnderLoadAndIsGivenUpWhenIdle(t *testing.T) {
	source := &burstSource{data: bytes.Repeat(AppendHeartbeat(nil), 200_000), burst: func() int { return 1 << 30 }}
	r := NewReader(source, FrameMinSize)
	if _, err := reencode(r); !errors.Is(err, io.EOF) {
		t.Fatal(err)
	}
	if source.largestRead < 200<<10 || len(r.buffer) > idleBufferSize {
		t.Errorf("largest read %d; waited with a buffer of %d", source.largestRead, len(r.buffer))
	}
}

func TestReadyMeansAWholeFrameIsBuffered(t *testing.T) {
	stream := bytes.Repeat(AppendMethodFrame(nil, 1, &TxCommit{}), 3)
	r := NewReader(bytes.NewReader(stream[:len(stream)-1]), FrameMinSize)
	for i, want := range []bool{true, false} {
		if _, err := r.Next(); err != nil || r.Ready() != want {
			t.Fatalf("after frame %d: ready %v, %v", i, r.Ready(), err)
		}
	}
	if _, err := r.Next(); !errors.Is(err, io.ErrUnexpectedEOF) {
		t.Errorf("a cut frame gave %v", err)
	}
}

func TestTimeoutLosesNothing(t *testing.T) {
	stream := AppendMethodFrame(nil, 1, &TxCommit{})
	r := NewReader(iotest.TimeoutReader(iotest.OneByteReader(bytes.NewReader(stream))), FrameMinSize)
	if _, err := r.Next(); !errors.Is(err, iotest.ErrTimeout) {
		t.Fatal(err)
	}
	if got, _ := reencode(r); !bytes.Equal(got, stream) {
		t.Errorf("read %x", got)
	}
}

func TestMalformedFramesAreRefusedBeforeTheirPayload(t *testing.T) {
	for _, s := range []string{"03 0001 ffffffff", "03 0001 00001001", "09 0000 00000000", "08 0000 00000000 00"} {
		source := &burstSource{data: unhex(t, s), burst: func() int { return 100 }}
		_, err := NewReader(source, FrameMinSize).Next()
		wantCode(t, err, FrameError)
		if source.largestRead > idleBufferSize {
			t.Errorf("%s: buffer grew to %d", s, source.largestRead)
		}
	}
}

func TestContentIsSplitAtTheFrameLimit(t *testing.T) {
	const fits = FrameMinSize - FrameOverhead
	for size, wantFrames := range map[int]int{0: 0, 1: 1, fits: 1, fits + 1: 2, 3 * fits: 3} {
		r := NewReader(bytes.NewReader(AppendContent(nil, 5, FrameMinSize, nil, make([]byte, size))), FrameMinSize)
		header, _ := r.Next()
		bodySize, properties, err := ParseContentHeader(header.Payload)
		if err != nil || header.Channel != 5 || bodySize != uint64(size) || string(properties) != "\x00\x00" {
			t.Fatalf("size %d: header %+v, %v", size, header, err)
		}
		if rest, _ := reencode(r); len(rest) != size+wantFrames*FrameOverhead {
			t.Errorf("size %d: %d bytes of body frames", size, len(rest))
		}
	}
}

func TestMalformedContentHeadersAreRefused(t *testing.T) {
	_, _, err := ParseContentHeader(unhex(t, "003c 0000 0000000000000000"))
	wantCode(t, err, FrameError)
	_, _, err = ParseContentHeader(unhex(t, "0032 0000 0000000000000000 0000"))
	wantCode(t, err, UnexpectedFrame)
}

func FuzzReader(f *testing.F) {
	f.Add(AppendContent(AppendMethodFrame(nil, 1, &BasicPublish{}), 1, 200, nil, make([]byte, 500)), uint8(3))
	f.Add(unhex(f, "01 0000 ffffffff"), uint8(0))
	f.Fuzz(func(t *testing.T, stream []byte, burst uint8) {
		got, _ := reencode(NewReader(&burstSource{data: stream, burst: func() int { return 1 + int(burst) }}, FrameMinSize))
		whole, _ := reencode(NewReader(bytes.NewReader(stream), FrameMinSize))
		if !bytes.HasPrefix(stream, got) || !bytes.Equal(got, whole) {
			t.Fatalf("read %x in bursts and %x at once", got, whole)
		}
	})
}

func BenchmarkReader(b *testing.B) {
	stream := bytes.Repeat(AppendFrame(nil, Frame{FrameBody, 1, make([]byte, 100)}), 10_000)
	source := bytes.NewReader(stream)
	r := NewReader(source, FrameMinSize)
	for b.Loop() {
		if _, err := r.Next(); err != nil {
			source.Reset(stream)
		}
	}
}
