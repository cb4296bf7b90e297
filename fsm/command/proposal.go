package command

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"

	"google.golang.org/protobuf/proto"

	"warren/proto/commandpb"
)

// ErrNewerFormat reports a proposal that only a newer build can read.
var ErrNewerFormat = errors.New("the log was written by a newer version of Warren")

const (
	format = 1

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

// EncodeBatch returns a new proposal that holds a copy of the encoded commands.
func EncodeBatch(epoch Epoch, sequence uint64, commands ...[]byte) []byte {
	header := [batchHeaderSize]byte{format, kindBatch}
	binary.LittleEndian.PutUint64(header[2:], uint64(epoch))
	binary.LittleEndian.PutUint64(header[10:], sequence)
	// Join spares clearing memory that the commands overwrite anyway.
	return bytes.Join(append([][]byte{header[:]}, commands...), nil)
}

// EncodeControl returns a proposal that holds c. It fails on a string that is not UTF-8.
func EncodeControl(c *commandpb.Control) ([]byte, error) {
	return proto.MarshalOptions{}.MarshalAppend([]byte{format, kindControl}, c)
}

// ParseProposal decodes what EncodeBatch or EncodeControl made.
func ParseProposal(src []byte) (Proposal, error) {
	switch {
	case len(src) < 2:
		return Proposal{}, ErrMalformed
	case src[0] > format:
		return Proposal{}, ErrNewerFormat
	case src[1] == kindBatch && len(src) >= batchHeaderSize:
		return Proposal{
			Epoch:    Epoch(binary.LittleEndian.Uint64(src[2:])),
			Sequence: binary.LittleEndian.Uint64(src[10:]),
			Commands: src[batchHeaderSize:],
		}, nil
	case src[1] == kindControl:
		control := new(commandpb.Control)
		if err := proto.Unmarshal(src[2:], control); err != nil {
			return Proposal{}, fmt.Errorf("%w: %w", ErrMalformed, err)
		}
		return Proposal{Control: control}, nil
	}
	return Proposal{}, ErrMalformed
}
