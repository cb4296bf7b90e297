package cluster

import (
	"bytes"
	"testing"
)

func TestJoinedProposalsComeApartAgain(t *testing.T) {
	large := make([]byte, joinBytes)
	proposals := [][]byte{[]byte("a"), {}, []byte("bcd"), large, []byte("e")}
	var got [][]byte
	entries := 0
	for rest := proposals; len(rest) > 0; entries++ {
		data, cuts := join(rest)
		if len(rest[0]) == len(large) && &data[0] != &large[0] {
			t.Error("a large proposal was copied")
		}
		rest = rest[len(cuts)+1:]
		want := stamp{time: 1, wall: -2, anchor: 3}
		s, cuts, err := decodeStamp(want.encode(cuts), len(data))
		if err != nil || s != want {
			t.Fatalf("decoded %+v, %v", s, err)
		}
		for offset, p := range (Entry{Data: data, cuts: cuts}).Proposals() {
			got = append(got, data[offset:][:len(p)])
		}
	}
	if separator := []byte("|"); entries != 3 || !bytes.Equal(bytes.Join(got, separator), bytes.Join(proposals, separator)) {
		t.Errorf("%d entries gave back %d proposals, or other bytes", entries, len(got))
	}
}

func TestBadStampsAreRefused(t *testing.T) {
	for want, b := range map[string][]byte{
		"newer build": {formatVersion + 1},
		"malformed":   stamp{}.encode(nil)[:stampSize-1],
		"overlap":     stamp{}.encode([]uint32{5, 4}),
	} {
		_, _, err := decodeStamp(b, 10)
		wantError(t, err, want)
	}
}
