package access

import (
	"fmt"

	"warren/fsm/refusal"
	"warren/proto/adminpb"
)

// Remove returns a state without the entries that d names, and without all that referred to a
// removed user or virtual host. It fails if one is missing, but for a limit.
func (s *State) Remove(d *adminpb.Definitions) (*State, error) {
	if !touches(d) {
		return s, nil
	}
	s = s.fork()
	for _, p := range d.Permissions {
		if !s.grants.remove(key{p.User, p.Vhost}) {
			return nil, refusal.Missing("user '%s' has no permissions in vhost '%s'", p.User, p.Vhost)
		}
	}
	for _, p := range d.TopicPermissions {
		if !s.removeTopicPermission(p) {
			return nil, refusal.Missing("user '%s' has no such topic permissions in vhost '%s'", p.User, p.Vhost)
		}
	}
	for _, l := range d.VhostLimits {
		s.vhostLimits.take(key{l.Owner, l.Name})
	}
	for _, l := range d.UserLimits {
		s.userLimits.take(key{l.Owner, l.Name})
	}
	for _, p := range d.GlobalParameters {
		if p.Name == ClusterNameParameter {
			return nil, refusal.Field("name", "the cluster's name can be changed but not removed")
		}
		if _, found := s.parameters.take(key{p.Name}); !found {
			return nil, refusal.Missing("no global parameter '%s'", p.Name)
		}
	}
	for _, u := range d.Users {
		if err := s.removeUser(u.Name); err != nil {
			return nil, err
		}
	}
	for _, v := range d.Vhosts {
		if err := s.removeVHost(v.Name); err != nil {
			return nil, err
		}
	}
	return s, nil
}

func (s *State) removeTopicPermission(p *adminpb.TopicPermission) (found bool) {
	if p.Exchange == "" {
		return s.topicGrants.removeOfUser(p.User, p.Vhost)
	}
	return s.topicGrants.remove(key{p.User, p.Vhost, p.Exchange})
}

func (s *State) removeUser(name string) error {
	if _, found := s.users.take(key{name}); !found {
		return refusal.Missing("no user '%s'", name)
	}
	s.grants.removeOfUser(name)
	s.topicGrants.removeOfUser(name)
	removeLimits(&s.userLimits, name)
	return nil
}

func (s *State) removeVHost(name string) error {
	if s.VHost(name).GetProtectedFromDeletion() {
		return &refusal.Error{Kind: refusal.Protected, Text: fmt.Sprintf("vhost '%s' is protected from deletion", name)}
	}
	if _, found := s.vhosts.take(key{name}); !found {
		return refusal.Missing("no vhost '%s'", name)
	}
	s.grants.removeOfVHost(name)
	s.topicGrants.removeOfVHost(name)
	removeLimits(&s.vhostLimits, name)
	return nil
}

func removeLimits(limits *table[*adminpb.Limit], owner string) {
	for _, k := range limits.keysUnder(owner) {
		limits.take(k)
	}
}
