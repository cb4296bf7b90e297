package access

import (
	"cmp"
	"encoding/json"
	"maps"
	"slices"

	"google.golang.org/protobuf/proto"

	"warren/proto/adminpb"
	"warren/proto/commandpb"
)

// Found returns the state of a new cluster: one administrator, who may do anything in the one
// virtual host. It leaves out a user or virtual host that has no name.
func Found(f *commandpb.Founding) *State {
	s := new(State).clone()
	s.cookieKey = f.GetCookieKey()
	s.remoteGuest = f.GetUser() == guest && !f.LoopbackOnly
	name, _ := json.Marshal(f.GetClusterName()) // A string always encodes.
	s.parameters[ClusterNameParameter] = &adminpb.GlobalParameter{Name: ClusterNameParameter, Json: string(name)}
	if f.GetVhost() != "" {
		s.vhosts[f.Vhost] = &adminpb.VHost{Name: f.Vhost, Description: "Default virtual host"}
	}
	if f.GetUser() != "" {
		s.users[f.User] = &adminpb.User{
			Name:     f.User,
			Tags:     []string{Administrator},
			Password: &adminpb.Password{Hash: f.BcryptHash},
		}
	}
	// This fails only if one of the two was left out.
	_ = s.putPermission(FullPermission(f.GetUser(), f.GetVhost()), compiler{})
	return s.count()
}

// FullPermission lets a user do anything in a virtual host.
func FullPermission(user, vhost string) *adminpb.Permission {
	return &adminpb.Permission{User: user, Vhost: vhost, Configure: ".*", Write: ".*", Read: ".*"}
}

// VHosts returns the virtual hosts by name.
func (s *State) VHosts() []*adminpb.VHost { return byName(s.vhosts) }

// Users returns the users by name.
func (s *State) Users() []*adminpb.User { return byName(s.users) }

// GlobalParameters returns the global parameters by name.
func (s *State) GlobalParameters() []*adminpb.GlobalParameter { return byName(s.parameters) }

// VHostLimits returns the limits of all virtual hosts, by owner and name.
func (s *State) VHostLimits() []*adminpb.Limit { return sortedLimits(s.vhostLimits) }

// UserLimits returns the limits of all users, by owner and name.
func (s *State) UserLimits() []*adminpb.Limit { return sortedLimits(s.userLimits) }

// Permissions returns all permissions, by user and virtual host.
func (s *State) Permissions() []*adminpb.Permission {
	list := make([]*adminpb.Permission, 0, len(s.grants))
	for _, g := range s.grants {
		list = append(list, g.Permission)
	}
	slices.SortFunc(list, func(a, b *adminpb.Permission) int {
		return cmp.Or(cmp.Compare(a.User, b.User), cmp.Compare(a.Vhost, b.Vhost))
	})
	return list
}

// TopicPermissions returns all topic permissions, by user, virtual host and exchange.
func (s *State) TopicPermissions() []*adminpb.TopicPermission {
	list := make([]*adminpb.TopicPermission, 0, len(s.topicGrants))
	for _, g := range s.topicGrants {
		list = append(list, g.TopicPermission)
	}
	slices.SortFunc(list, func(a, b *adminpb.TopicPermission) int {
		return cmp.Or(cmp.Compare(a.User, b.User), cmp.Compare(a.Vhost, b.Vhost), cmp.Compare(a.Exchange, b.Exchange))
	})
	return list
}

func byName[T interface{ GetName() string }](m map[string]T) []T {
	return slices.SortedFunc(maps.Values(m), func(a, b T) int { return cmp.Compare(a.GetName(), b.GetName()) })
}

func sortedLimits(m map[limitKey]*adminpb.Limit) []*adminpb.Limit {
	return slices.SortedFunc(maps.Values(m), func(a, b *adminpb.Limit) int {
		return cmp.Or(cmp.Compare(a.Owner, b.Owner), cmp.Compare(a.Name, b.Name))
	})
}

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

// Unmarshal decodes what Marshal made.
func Unmarshal(data []byte) (*State, error) {
	snapshot := adminpb.Access{Definitions: new(adminpb.Definitions)}
	if err := (proto.UnmarshalOptions{Merge: true}).Unmarshal(data, &snapshot); err != nil {
		return nil, err
	}
	return (&State{cookieKey: snapshot.CookieKey, remoteGuest: snapshot.RemoteGuest}).with(snapshot.Definitions)
}
