package command

import (
	"bytes"
	"encoding/binary"
	"fmt"

	"google.golang.org/protobuf/proto"

	"warren/fsm/feature"
	"warren/proto/commandpb"
)

const (
	kindBatch   = 1
	kindControl = 2

	batchHeaderSize = 2 + 8 + 8
)

// Proposal is a decoded batch or, if Control is set, a control message.
type Proposal struct {
	Control *commandpb.Control

	Epoch    Epoch
	Sequence uint64 // From 1. The machine takes only the next one of a live epoch.
	Commands []byte // Reaches to the end of the proposal.
}

// EncodeBatch returns a new proposal that holds a copy of the encoded commands. Its format is the
// version of the machine, which stops any build that is too old for it.
func EncodeBatch(format uint32, epoch Epoch, sequence uint64, commands ...[]byte) []byte {
	header := [batchHeaderSize]byte{byte(format), kindBatch}
	binary.LittleEndian.PutUint64(header[2:], uint64(epoch))
	binary.LittleEndian.PutUint64(header[10:], sequence)
	// Join spares clearing memory that the commands overwrite anyway.
	return bytes.Join(append([][]byte{header[:]}, commands...), nil)
}

// EncodeControl returns a proposal that holds c. It fails on a string that is not UTF-8.
func EncodeControl(format uint32, c *commandpb.Control) ([]byte, error) {
	return proto.MarshalOptions{}.MarshalAppend([]byte{byte(format), kindControl}, c)
}

// ParseProposal decodes what EncodeBatch or EncodeControl made.
func ParseProposal(src []byte) (Proposal, error) {
	switch {
	case len(src) < 2:
		return Proposal{}, ErrMalformed
	case src[0] > feature.Latest:
		return Proposal{}, fmt.Errorf("%w: it has format %d, and this build reads up to %d", ErrNewerFormat, src[0], feature.Latest)
	case src[1] > kindControl:
		return Proposal{}, fmt.Errorf("%w: it has a proposal of kind %d", ErrNewerFormat, src[1])
	case src[1] == kindBatch && len(src) >= batchHeaderSize:
		return Proposal{
			Epoch:    Epoch(binary.LittleEndian.Uint64(src[2:])),
			Sequence: binary.LittleEndian.Uint64(src[10:]),
			Commands: src[batchHeaderSize:],
		}, nil
	case src[1] == kindControl:
		control := new(commandpb.Control)
		if err := Decode(src[2:], control); err != nil {
			return Proposal{}, err
		}
		return Proposal{Control: control}, nil
	}
	return Proposal{}, ErrMalformed
}
