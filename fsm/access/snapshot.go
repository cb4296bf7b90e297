package access

import (
	"google.golang.org/protobuf/proto"

	"warren/fsm/frozen"
	"warren/proto/adminpb"
	"warren/proto/commandpb"
)

// Found returns the state of a new cluster: one administrator, who may do anything in the one
// virtual host. It leaves out a user or virtual host that has no name.
func Found(f *commandpb.Founding) *State {
	s := new(State).fork()
	s.cookieKey = f.GetCookieKey()
	s.remoteGuest = f.GetUser() == guest && !f.LoopbackOnly
	s.storeParameter(&adminpb.GlobalParameter{Name: ClusterNameParameter, Json: frozen.QuoteJSON(f.GetClusterName())})
	if f.GetVhost() != "" {
		s.storeVHost(&adminpb.VHost{Name: f.Vhost, Description: "Default virtual host"})
	}
	if f.GetUser() != "" {
		s.storeUser(&adminpb.User{Name: f.User, Tags: []string{Administrator}, Password: &adminpb.Password{Hash: f.BcryptHash}})
	}
	if f.GetVhost() != "" && f.GetUser() != "" {
		_ = s.storePermission(FullPermission(f.User, f.Vhost), believe)
	}
	return s
}

// FullPermission lets a user do anything in a virtual host.
func FullPermission(user, vhost string) *adminpb.Permission {
	return &adminpb.Permission{User: user, Vhost: vhost, Configure: ".*", Write: ".*", Read: ".*"}
}

// VHosts returns the virtual hosts by name.
func (s *State) VHosts() []*adminpb.VHost { return s.vhosts.values() }

// Users returns the users by name.
func (s *State) Users() []*adminpb.User { return s.users.values() }

// GlobalParameters returns the global parameters by name.
func (s *State) GlobalParameters() []*adminpb.GlobalParameter { return s.parameters.values() }

// VHostLimits returns the limits of all virtual hosts, by owner and name.
func (s *State) VHostLimits() []*adminpb.Limit { return s.vhostLimits.values() }

// UserLimits returns the limits of all users, by owner and name.
func (s *State) UserLimits() []*adminpb.Limit { return s.userLimits.values() }

// Permissions returns all permissions, by user and virtual host.
func (s *State) Permissions() []*adminpb.Permission { return s.grants.entries() }

// TopicPermissions returns all topic permissions, by user, virtual host and exchange.
func (s *State) TopicPermissions() []*adminpb.TopicPermission { return s.topicGrants.entries() }

// Definitions returns all that the state holds but the cookie key, in a fixed order.
func (s *State) Definitions() *adminpb.Definitions {
	return &adminpb.Definitions{
		Vhosts:           s.VHosts(),
		Users:            s.Users(),
		Permissions:      s.Permissions(),
		TopicPermissions: s.TopicPermissions(),
		VhostLimits:      s.VHostLimits(),
		UserLimits:       s.UserLimits(),
		GlobalParameters: s.GlobalParameters(),
	}
}

// Marshal encodes the state for a snapshot. Equal states give equal bytes.
func (s *State) Marshal() ([]byte, error) {
	return proto.Marshal(&adminpb.Access{Definitions: s.Definitions(), CookieKey: s.cookieKey, RemoteGuest: s.remoteGuest})
}

// Unmarshal decodes what Marshal made. It checks nothing, since an earlier release may have.
func Unmarshal(data []byte) (*State, error) {
	snapshot := adminpb.Access{Definitions: new(adminpb.Definitions)}
	if err := (proto.UnmarshalOptions{Merge: true}).Unmarshal(data, &snapshot); err != nil {
		return nil, err
	}
	s, d := (&State{cookieKey: snapshot.CookieKey, remoteGuest: snapshot.RemoteGuest}).fork(), snapshot.Definitions
	each(d.Vhosts, s.storeVHost)
	each(d.Users, s.storeUser)
	each(d.Permissions, func(p *adminpb.Permission) { _ = s.storePermission(p, believe) })
	each(d.TopicPermissions, func(p *adminpb.TopicPermission) { _ = s.storeTopicPermission(p, believe) })
	each(d.VhostLimits, func(l *adminpb.Limit) { storeLimit(&s.vhostLimits, l) })
	each(d.UserLimits, func(l *adminpb.Limit) { storeLimit(&s.userLimits, l) })
	each(d.GlobalParameters, s.storeParameter)
	return s, nil
}

func each[E any](entries []E, store func(E)) {
	for _, entry := range entries {
		store(entry)
	}
}
