package access

import (
	"google.golang.org/protobuf/proto"

	"warren/fsm/footprint"
	"warren/proto/adminpb"
)

const (
	stateMemory   = 2048
	placeMemory   = 160 // An entry's place in a table whose nodes are half full.
	messageMemory = 128 // The largest of the messages, without what it points to.
	stringHeader  = 16
)

// Memory is the cost of the state, which may be nil, with its compiled patterns.
func (s *State) Memory() int64 {
	if s == nil {
		return 0
	}
	return stateMemory + s.memory
}

// entryMemory is the cost of a message with its strings, and with any fields of a later release.
func entryMemory(m proto.Message, texts ...string) int64 {
	return placeMemory + messageMemory + footprint.Strings(texts...) + unknownMemory(m)
}

func unknownMemory(m proto.Message) int64 {
	return footprint.Appended(len(m.ProtoReflect().GetUnknown()), 1)
}

func tagsMemory(tags []string) int64 {
	return footprint.Appended(len(tags), stringHeader) + footprint.Strings(tags...)
}

func vhostMemory(v *adminpb.VHost) int64 {
	return entryMemory(v, v.Name, v.Description, v.DefaultQueueType) + tagsMemory(v.Tags)
}

func userMemory(u *adminpb.User) int64 {
	password := messageMemory + footprint.Bytes(len(u.Password.GetHash())) + unknownMemory(u.Password)
	return entryMemory(u, u.Name) + tagsMemory(u.Tags) + password
}

func (s *State) count() *State {
	for _, v := range s.vhosts {
		s.memory += vhostMemory(v)
	}
	for _, u := range s.users {
		s.memory += userMemory(u)
	}
	for _, p := range s.parameters {
		s.memory += entryMemory(p, p.Name, p.Json)
	}
	for _, l := range append(s.VHostLimits(), s.UserLimits()...) {
		s.memory += entryMemory(l, l.Owner, l.Name)
	}
	for _, g := range s.grants {
		s.memory += entryMemory(g.Permission, g.User, g.Vhost, g.Configure, g.Write, g.Read) + g.patterns.memory()
	}
	for _, g := range s.topicGrants {
		s.memory += entryMemory(g.TopicPermission, g.User, g.Vhost, g.Exchange, g.Write, g.Read) + g.patterns.memory()
	}
	return s
}

func (p *patterns) memory() int64 {
	return p[Configure].Memory() + p[Write].Memory() + p[Read].Memory()
}
