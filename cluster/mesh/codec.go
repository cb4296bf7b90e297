package mesh

import (
	"bytes"

	"google.golang.org/grpc/mem"
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"

	"warren/proto/clusterpb"
)

// payloadsField is the number of the bulk field in every message that has one.
const payloadsField = 15

// codec is protobuf, except that payloads are sent from the caller's slices and
// received as parts of one fresh buffer. The sender must never change them.
type codec struct{}

func (codec) Name() string { return "proto" }

func payloadsOf(message any) *[][]byte {
	switch m := message.(type) {
	case *clusterpb.AppendRequest:
		return &m.Payloads
	case *clusterpb.Proposals:
		return &m.Payloads
	case *clusterpb.TransferRequest:
		return &m.Payloads
	case *clusterpb.SnapshotChunk:
		return &m.Payloads
	}
	return new([][]byte)
}

func (codec) Marshal(message any) (mem.BufferSlice, error) {
	field := payloadsOf(message)
	payloads := *field
	*field = nil
	head, err := proto.Marshal(message.(proto.Message))
	*field = payloads

	out := make(mem.BufferSlice, 0, 2*len(payloads)+1)
	for _, payload := range payloads {
		head = protowire.AppendTag(head, payloadsField, protowire.BytesType)
		head = protowire.AppendVarint(head, uint64(len(payload)))
		if len(payload) > 0 {
			out = append(out, mem.SliceBuffer(head), mem.SliceBuffer(payload))
			head = head[len(head):]
		}
	}
	if len(head) > 0 {
		out = append(out, mem.SliceBuffer(head))
	}
	return out, err
}

func (codec) Unmarshal(data mem.BufferSlice, message any) error {
	parts := make([][]byte, len(data))
	for i, buffer := range data {
		parts[i] = buffer.ReadOnlyData()
	}
	whole := bytes.Join(parts, nil) // Unlike Materialize, it does not clear the memory first.

	var payloads [][]byte
	head := make([]byte, 0, 128)
	for len(whole) > 0 {
		number, kind, size := protowire.ConsumeField(whole)
		if size < 0 {
			return protowire.ParseError(size)
		}
		if number == payloadsField && kind == protowire.BytesType {
			payload, _ := protowire.ConsumeBytes(whole[protowire.SizeTag(number):size:size])
			payloads = append(payloads, payload)
		} else {
			head = append(head, whole[:size]...)
		}
		whole = whole[size:]
	}
	err := proto.Unmarshal(head, message.(proto.Message))
	*payloadsOf(message) = payloads
	return err
}
