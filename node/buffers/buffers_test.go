package buffers_test

import (
	"bytes"
	"testing"

	"warren/node/buffers"
)

func TestGrowKeepsTheContentsWhateverWasReleased(t *testing.T) {
	for size := 1; size < 1<<20; size = size*3 + 1 {
		buffers.Release(make([]byte, size))
	}
	var got, want []byte
	for size := 1; size < 1<<20; size = size*2 + 1 {
		if got = buffers.Grow(got, size); cap(got)-len(got) < size {
			t.Fatalf("asked for %d more bytes and got %d", size, cap(got)-len(got))
		}
		piece := bytes.Repeat([]byte{byte(size % 251)}, size)
		got, want = append(got, piece...), append(want, piece...)
	}
	if !bytes.Equal(got, want) {
		t.Error("the contents changed")
	}
}
