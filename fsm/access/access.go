// Package access holds who may do what: virtual hosts, users, permissions and limits.
//
// A State never changes, so any goroutine may read one, and its address is a valid key for
// caching what it answered. A changed one shares with it all that the change did not touch.
package access

import (
	"encoding/json"
	"slices"

	"warren/proto/adminpb"
)

// Permission is one of the three kinds of access to a queue or exchange.
type Permission int

// The permissions.
const (
	Configure Permission = iota
	Write
	Read
)

func (p Permission) String() string { return [...]string{"configure", "write", "read"}[p] }

// The tags that mean something to the broker.
const (
	Administrator = "administrator"
	Monitoring    = "monitoring"
	Policymaker   = "policymaker"
	Management    = "management"
	Impersonator  = "impersonator" // May publish with another's user_id.
)

// The names of limits.
const (
	MaxConnections  = "max-connections"   // Of a virtual host or a user.
	MaxQueues       = "max-queues"        // Of a virtual host.
	MaxMessages     = "max-messages"      // Of a virtual host, in all its queues and delayed exchanges.
	MaxMessageBytes = "max-message-bytes" // Of the bodies of those.
	MaxChannels     = "max-channels"      // Of a user.
)

// ClusterNameParameter is the global parameter that holds the cluster's name.
const ClusterNameParameter = "cluster_name"

// guest is the user whose password everyone knows.
const guest = "guest"

// State is everything that governs access. The zero State is empty and usable. What its
// methods return must not be changed.
type State struct {
	vhosts      table[*adminpb.VHost]
	users       table[*adminpb.User]
	grants      grants[*adminpb.Permission]
	topicGrants grants[*adminpb.TopicPermission]
	vhostLimits table[*adminpb.Limit]
	userLimits  table[*adminpb.Limit]
	parameters  table[*adminpb.GlobalParameter]
	cookieKey   []byte
	remoteGuest bool
}

// ClusterName returns the name that clients and the API are told.
func (s *State) ClusterName() string {
	return clusterNameIn(s.parameters.get(key{ClusterNameParameter}))
}

func clusterNameIn(p *adminpb.GlobalParameter) (name string) {
	_ = json.Unmarshal([]byte(p.GetJson()), &name) // What is not a string is no name.
	return name
}

// CookieKey returns the key that signs login cookies.
func (s *State) CookieKey() []byte { return s.cookieKey }

// HasVHost reports whether a virtual host exists.
func (s *State) HasVHost(name string) bool { return s.VHost(name) != nil }

// VHost returns a virtual host, or nil.
func (s *State) VHost(name string) *adminpb.VHost { return s.vhosts.get(key{name}) }

// DefaultQueueType returns "classic", "quorum" or, if the virtual host sets none, "".
func (s *State) DefaultQueueType(vhost string) string { return s.VHost(vhost).GetDefaultQueueType() }

// User returns a user, or nil.
func (s *State) User(name string) *adminpb.User { return s.users.get(key{name}) }

// LoopbackOnly reports whether a user may log in from the broker's own machine alone. That
// holds for any guest, an imported one too, unless the cluster was founded with that name.
func (s *State) LoopbackOnly(user string) bool { return user == guest && !s.remoteGuest }

// HasTag reports whether a user exists and carries a tag.
func (s *State) HasTag(user, tag string) bool { return slices.Contains(s.User(user).GetTags(), tag) }

// MayEnter reports whether a user has permissions, even empty ones, in a virtual host.
func (s *State) MayEnter(user, vhost string) bool {
	return s.grants.byUser.get(key{user, vhost}) != nil
}

// Allows reports whether a user has a permission for a queue or exchange. The empty name is
// the default exchange, which patterns know as amq.default.
func (s *State) Allows(user, vhost string, p Permission, resource string) bool {
	if resource == "" {
		resource = "amq.default"
	}
	g := s.grants.byUser.get(key{user, vhost})
	return g != nil && g.patterns[p].Match(resource)
}

// HasTopicRules reports whether AllowsTopic could refuse any key of an exchange.
func (s *State) HasTopicRules(user, vhost, exchange string) bool {
	return s.topicGrants.byUser.get(key{user, vhost, exchange}) != nil
}

// AllowsTopic reports whether a user may publish (Write) or bind (Read) with a routing key.
// It applies to topic exchanges only, and without rules every key is allowed.
func (s *State) AllowsTopic(user, vhost string, p Permission, exchange, routingKey string) bool {
	g := s.topicGrants.byUser.get(key{user, vhost, exchange})
	return g == nil || g.patterns[p].Match(routingKey)
}

// VHostLimit returns a limit of a virtual host, if it has that one.
func (s *State) VHostLimit(vhost, name string) (limit int64, limited bool) {
	return limitOf(s.vhostLimits.get(key{vhost, name}))
}

// UserLimit returns MaxConnections or MaxChannels, if the user has that limit.
func (s *State) UserLimit(user, name string) (limit int64, limited bool) {
	return limitOf(s.userLimits.get(key{user, name}))
}

func limitOf(l *adminpb.Limit) (int64, bool) { return l.GetValue(), l != nil && l.Value >= 0 }
