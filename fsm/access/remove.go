package access

import (
	"fmt"
	"maps"

	"warren/fsm/refusal"
	"warren/proto/adminpb"
)

// Remove returns a state without the entries that d names, and without all that referred to a
// removed user or virtual host. It fails if one is missing, but for a limit.
func (s *State) Remove(d *adminpb.Definitions) (*State, error) {
	if !touches(d) {
		return s, nil
	}
	s = s.clone()
	for _, p := range d.Permissions {
		if !take(s.grants, grantKey{p.User, p.Vhost}) {
			return nil, refusal.Missing("user '%s' has no permissions in vhost '%s'", p.User, p.Vhost)
		}
	}
	for _, p := range d.TopicPermissions {
		before := len(s.topicGrants)
		maps.DeleteFunc(s.topicGrants, func(k topicKey, _ *topicGrant) bool {
			return k.user == p.User && k.vhost == p.Vhost && (p.Exchange == "" || k.exchange == p.Exchange)
		})
		if len(s.topicGrants) == before {
			return nil, refusal.Missing("user '%s' has no such topic permissions in vhost '%s'", p.User, p.Vhost)
		}
	}
	for _, l := range d.VhostLimits {
		delete(s.vhostLimits, limitKey{l.Owner, l.Name})
	}
	for _, l := range d.UserLimits {
		delete(s.userLimits, limitKey{l.Owner, l.Name})
	}
	for _, p := range d.GlobalParameters {
		if p.Name == ClusterNameParameter {
			return nil, refusal.Field("name", "the cluster's name can be changed but not removed")
		}
		if !take(s.parameters, p.Name) {
			return nil, refusal.Missing("no global parameter '%s'", p.Name)
		}
	}
	for _, u := range d.Users {
		if !take(s.users, u.Name) {
			return nil, refusal.Missing("no user '%s'", u.Name)
		}
	}
	for _, v := range d.Vhosts {
		if s.vhosts[v.Name].GetProtectedFromDeletion() {
			return nil, &refusal.Error{Kind: refusal.Protected, Text: fmt.Sprintf("vhost '%s' is protected from deletion", v.Name)}
		}
		if !take(s.vhosts, v.Name) {
			return nil, refusal.Missing("no vhost '%s'", v.Name)
		}
	}
	s.dropOrphans()
	return s.count(), nil
}

func take[K comparable, V any](m map[K]V, key K) bool {
	_, found := m[key]
	delete(m, key)
	return found
}

func (s *State) dropOrphans() {
	orphan := func(user, vhost string) bool { return s.users[user] == nil || s.vhosts[vhost] == nil }
	maps.DeleteFunc(s.grants, func(k grantKey, _ *grant) bool { return orphan(k.user, k.vhost) })
	maps.DeleteFunc(s.topicGrants, func(k topicKey, _ *topicGrant) bool { return orphan(k.user, k.vhost) })
	maps.DeleteFunc(s.vhostLimits, func(k limitKey, _ *adminpb.Limit) bool { return s.vhosts[k.owner] == nil })
	maps.DeleteFunc(s.userLimits, func(k limitKey, _ *adminpb.Limit) bool { return s.users[k.owner] == nil })
}
