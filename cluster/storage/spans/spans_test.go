package spans

import (
	"bytes"
	"errors"
	"io"
	"math/rand/v2"
	"slices"
	"testing"
	"testing/iotest"
)

func inMemory(run []byte) (io.Reader, error) { return bytes.NewReader(bytes.Clone(run)), nil }

func TestUnionReportsAFailedShelf(t *testing.T) {
	broken := errors.New("broken")
	for name, shelf := range map[string]Shelf{
		"writing": func([]byte) (io.Reader, error) { return nil, broken },
		"reading": func([]byte) (io.Reader, error) { return iotest.ErrReader(broken), nil },
	} {
		u := NewUnion(slices.Values([]Span{{1, 0, 9}}), shelf)
		if got := slices.Collect(u.Spans()); len(got) > 0 || !errors.Is(u.Err(), broken) {
			t.Errorf("%s: got %v, %v", name, got, u.Err())
		}
	}
}

func TestUnion(t *testing.T) {
	for name, c := range map[string]struct{ in, want []Span }{
		"nothing":        {nil, nil},
		"empty spans":    {[]Span{{1, 5, 0}}, nil},
		"duplicates":     {[]Span{{2, 0, 9}, {1, 0, 9}, {2, 0, 9}}, []Span{{1, 0, 9}, {2, 0, 9}}},
		"contained":      {[]Span{{1, 20, 5}, {1, 0, 500}, {1, 30, 5}}, []Span{{1, 0, 500}}},
		"the widest gap": {[]Span{{1, 74, 6}, {1, 0, 10}}, []Span{{1, 0, 80}}},
		"a wider gap":    {[]Span{{1, 0, 10}, {1, 75, 5}}, []Span{{1, 0, 10}, {1, 75, 5}}},
	} {
		if got := slices.Collect(NewUnion(slices.Values(c.in), inMemory).Spans()); !slices.Equal(got, c.want) {
			t.Errorf("%s: got %v, want %v", name, got, c.want)
		}
	}
}

func TestUnionOfSeveralRuns(t *testing.T) {
	var want, halves []Span
	for i := range uint32(runLength + 1000) {
		s := Span{Index: 1 + uint64(i/100), Offset: i % 100 * 1000, Size: 200}
		want = append(want, s)
		halves = append(halves, Span{s.Index, s.Offset, 100}, Span{s.Index, s.Offset + 100, 100})
	}
	rand.New(rand.NewPCG(1, 2)).Shuffle(len(halves), func(i, j int) { halves[i], halves[j] = halves[j], halves[i] })
	if got := slices.Collect(NewUnion(slices.Values(halves), inMemory).Spans()); !slices.Equal(got, want) {
		t.Fatalf("got %d spans, want %d", len(got), len(want))
	}
}

func TestScannerReportsACutSpan(t *testing.T) {
	var encoded bytes.Buffer
	first := Span{1 << 40, 1 << 29, 7}
	if err := Write(&encoded, slices.Values([]Span{first, {1 << 41, 3, 4}})); err != nil {
		t.Fatal(err)
	}
	s := NewScanner(bytes.NewReader(encoded.Bytes()[:encoded.Len()-1]))
	if !s.Scan() || s.Span() != first || s.Scan() || !errors.Is(s.Err(), io.ErrUnexpectedEOF) {
		t.Fatalf("ended with %v", s.Err())
	}
}

// BenchmarkUnion is the worst case: ten million spans from 100 queues, no two of which join.
func BenchmarkUnion(b *testing.B) {
	all := func(yield func(Span) bool) {
		for i := range uint32(10_000_000) {
			if !yield(Span{Index: 1 + uint64(i%100_000), Offset: i / 100_000 * 400, Size: 200}) {
				return
			}
		}
	}
	for b.Loop() {
		if err := Write(io.Discard, NewUnion(all, inMemory).Spans()); err != nil {
			b.Fatal(err)
		}
	}
}
