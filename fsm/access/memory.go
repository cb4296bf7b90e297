package access

import (
	"google.golang.org/protobuf/proto"

	"warren/fsm/footprint"
	"warren/proto/adminpb"
)

const (
	stateMemory   = 2048
	rowMemory     = 176 // In a tree whose nodes are half full.
	grantMemory   = 32
	messageMemory = 128 // The largest of the messages, without what it points to.
	stringHeader  = 16
)

// Memory is the cost of the state, which may be nil, with its compiled patterns.
func (s *State) Memory() int64 {
	if s == nil {
		return 0
	}
	return stateMemory + s.vhosts.memory + s.users.memory + s.grants.memory() + s.topicGrants.memory() +
		s.vhostLimits.memory + s.userLimits.memory + s.parameters.memory
}

// entryMemory is the cost of a message with its strings, and with any fields of a later release.
func entryMemory(m proto.Message, texts ...string) int64 {
	return messageMemory + footprint.Strings(texts...) + unknownMemory(m)
}

func unknownMemory(m proto.Message) int64 {
	return footprint.Appended(len(m.ProtoReflect().GetUnknown()), 1)
}

func tagsMemory(tags []string) int64 {
	return footprint.Appended(len(tags), stringHeader) + footprint.Strings(tags...)
}

func passwordMemory(p *adminpb.Password) int64 {
	return messageMemory + footprint.Bytes(len(p.GetHash())) + unknownMemory(p)
}
