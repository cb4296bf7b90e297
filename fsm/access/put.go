package access

import (
	"encoding/json"
	"maps"
	"regexp"
	"slices"
	"strings"

	"warren/fsm/pattern"
	"warren/fsm/refusal"
	"warren/proto/adminpb"
)

// maxName is the longest name that AMQP can carry.
const maxName = 255

// Put returns a state with the entries of d that this package keeps, or a *refusal.Error for
// the first that is invalid. The state takes ownership of them.
func (s *State) Put(d *adminpb.Definitions) (*State, error) {
	if !touches(d) {
		return s, nil
	}
	if err := checkValues(d); err != nil {
		return nil, err
	}
	return s.with(d)
}

// checkValues makes the checks that a snapshot is spared, so that it loads whatever it holds.
func checkValues(d *adminpb.Definitions) error {
	for _, v := range d.Vhosts {
		if err := checkVHost(v); err != nil {
			return refusal.In(err, "vhost '%s'", v.Name)
		}
	}
	for _, u := range d.Users {
		if err := CheckName(u.Name); err != nil {
			return refusal.In(err, "user '%s'", u.Name)
		}
	}
	for _, p := range d.GlobalParameters {
		if err := checkParameter(p); err != nil {
			return refusal.In(err, "global parameter '%s'", p.Name)
		}
	}
	return nil
}

func (s *State) with(d *adminpb.Definitions) (*State, error) {
	s = s.clone()
	for _, v := range d.Vhosts {
		s.vhosts[v.Name] = v
	}
	for _, u := range d.Users {
		if err := s.putUser(u); err != nil {
			return nil, refusal.In(err, "user '%s'", u.Name)
		}
	}
	compiled := compiler{}
	for _, p := range d.Permissions {
		if err := s.putPermission(p, compiled); err != nil {
			return nil, refusal.In(err, "permission of user '%s' in vhost '%s'", p.User, p.Vhost)
		}
	}
	for _, p := range d.TopicPermissions {
		if err := s.putTopicPermission(p, compiled); err != nil {
			return nil, refusal.In(err, "topic permission of user '%s' in vhost '%s'", p.User, p.Vhost)
		}
	}
	for _, l := range d.VhostLimits {
		if err := putLimit(s.vhostLimits, l, s.RequireVHost, MaxConnections, MaxQueues); err != nil {
			return nil, refusal.In(err, "limit of vhost '%s'", l.Owner)
		}
	}
	for _, l := range d.UserLimits {
		if err := putLimit(s.userLimits, l, s.requireUser, MaxConnections, MaxChannels); err != nil {
			return nil, refusal.In(err, "limit of user '%s'", l.Owner)
		}
	}
	for _, p := range d.GlobalParameters {
		s.parameters[p.Name] = p
	}
	return s.count(), nil
}

func touches(d *adminpb.Definitions) bool {
	return d != nil && len(d.Vhosts)+len(d.Users)+len(d.Permissions)+len(d.TopicPermissions)+
		len(d.VhostLimits)+len(d.UserLimits)+len(d.GlobalParameters) > 0
}

func (s *State) clone() *State {
	return &State{
		vhosts:      writableCopy(s.vhosts),
		users:       writableCopy(s.users),
		grants:      writableCopy(s.grants),
		topicGrants: writableCopy(s.topicGrants),
		vhostLimits: writableCopy(s.vhostLimits),
		userLimits:  writableCopy(s.userLimits),
		parameters:  writableCopy(s.parameters),
		cookieKey:   s.cookieKey,
		remoteGuest: s.remoteGuest,
	}
}

func writableCopy[K comparable, V any](m map[K]V) map[K]V {
	if m == nil {
		return map[K]V{}
	}
	return maps.Clone(m)
}

// CheckName refuses a name that an AMQP client could not use.
func CheckName(name string) error {
	if name == "" || len(name) > maxName || strings.ContainsAny(name, "\r\n") {
		return refusal.Field("name", "a name must be 1 to %d bytes long, with no line break", maxName)
	}
	return nil
}

// RequireVHost refuses a reference to a virtual host that does not exist.
func (s *State) RequireVHost(name string) error {
	if !s.HasVHost(name) {
		return refusal.Field("vhost", "no vhost '%s'", name)
	}
	return nil
}

func (s *State) requireUser(name string) error {
	if s.users[name] == nil {
		return refusal.Field("user", "no user '%s'", name)
	}
	return nil
}

func checkVHost(v *adminpb.VHost) error {
	if !slices.Contains([]string{"", "classic", "quorum"}, v.DefaultQueueType) {
		return refusal.Field("default_queue_type", "the default queue type must be classic or quorum, not '%s'", v.DefaultQueueType)
	}
	return CheckName(v.Name)
}

func (s *State) putUser(u *adminpb.User) error {
	old := s.users[u.Name]
	if u.Password == nil {
		if old == nil {
			return refusal.Field("password", "a new user needs a password or a password_hash")
		}
		u.Password = old.Password
	}
	s.users[u.Name] = u
	return nil
}

func (s *State) putPermission(p *adminpb.Permission, c compiler) error {
	compiled, err := s.compileGrant(c, p.User, p.Vhost, p.Configure, p.Write, p.Read)
	if err != nil {
		return err
	}
	s.grants[grantKey{p.User, p.Vhost}] = &grant{p, compiled}
	return nil
}

func (s *State) putTopicPermission(p *adminpb.TopicPermission, c compiler) error {
	// Quoted, so that a user named ".*" gains nothing by it.
	expand := strings.NewReplacer("{username}", regexp.QuoteMeta(p.User), "{vhost}", regexp.QuoteMeta(p.Vhost)).Replace
	compiled, err := s.compileGrant(c, p.User, p.Vhost, "", expand(p.Write), expand(p.Read))
	if err != nil {
		return err
	}
	s.topicGrants[topicKey{p.User, p.Vhost, p.Exchange}] = &topicGrant{p, compiled}
	return nil
}

// compiler shares compiled patterns among entries, most of which use the same few.
type compiler map[string]*pattern.Pattern

// compileGrant takes one source for each Permission, in order.
func (s *State) compileGrant(c compiler, user, vhost string, sources ...string) (compiled patterns, err error) {
	if err := s.RequireVHost(vhost); err != nil {
		return compiled, err
	}
	for p, source := range sources {
		if source == "" {
			source = "^$" // As on RabbitMQ, where it would otherwise grant everything.
		}
		if c[source] == nil {
			if c[source], err = pattern.Compile(source); err != nil {
				return compiled, refusal.Field(Permission(p).String(), "%v", err)
			}
		}
		compiled[p] = c[source]
	}
	return compiled, s.requireUser(user)
}

func putLimit(limits map[limitKey]*adminpb.Limit, l *adminpb.Limit, requireOwner func(string) error, names ...string) error {
	if !slices.Contains(names, l.Name) {
		return refusal.Field("name", "unknown limit '%s': use %s", l.Name, strings.Join(names, " or "))
	}
	limits[limitKey{l.Owner, l.Name}] = l
	return requireOwner(l.Owner)
}

func checkParameter(p *adminpb.GlobalParameter) error {
	if !json.Valid([]byte(p.Json)) {
		return refusal.Field("value", "the value is not JSON")
	}
	if p.Name == ClusterNameParameter {
		return CheckName(clusterNameIn(p))
	}
	return CheckName(p.Name)
}
