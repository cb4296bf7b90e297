package access

import (
	"warren/fsm/pattern"
	"warren/proto/adminpb"
)

// fork returns a state that can be written until it is handed out. Its store methods check
// nothing, so that a snapshot loads whatever it holds.
func (s *State) fork() *State {
	s = new(*s)
	s.vhosts.fork()
	s.users.fork()
	s.grants.fork()
	s.topicGrants.fork()
	s.vhostLimits.fork()
	s.userLimits.fork()
	s.parameters.fork()
	return s
}

func (s *State) storeVHost(v *adminpb.VHost) {
	s.vhosts.put(key{v.Name}, v, entryMemory(v, v.Name, v.Description, v.DefaultQueueType)+tagsMemory(v.Tags))
}

func (s *State) storeUser(u *adminpb.User) {
	s.users.put(key{u.Name}, u, entryMemory(u, u.Name)+tagsMemory(u.Tags)+passwordMemory(u.Password))
}

func (s *State) storePermission(p *adminpb.Permission, compile compiler) error {
	memory := entryMemory(p, p.User, p.Vhost, p.Configure, p.Write, p.Read)
	return s.grants.put(key{p.User, p.Vhost}, p, memory, permissionSources(p), compile)
}

func (s *State) storeTopicPermission(p *adminpb.TopicPermission, compile compiler) error {
	memory := entryMemory(p, p.User, p.Vhost, p.Exchange, p.Write, p.Read)
	return s.topicGrants.put(key{p.User, p.Vhost, p.Exchange}, p, memory, topicSources(p), compile)
}

// believe is the compiler that never fails.
func believe(_ Permission, source string) (*pattern.Pattern, error) {
	return pattern.Restore(source), nil
}

func storeLimit(limits *table[*adminpb.Limit], l *adminpb.Limit) {
	limits.put(key{l.Owner, l.Name}, l, entryMemory(l, l.Owner, l.Name))
}

func (s *State) storeParameter(p *adminpb.GlobalParameter) {
	s.parameters.put(key{p.Name}, p, entryMemory(p, p.Name, p.Json))
}
