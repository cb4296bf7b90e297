package access

import (
	"cmp"
	"encoding/json"
	"slices"
	"strings"

	"warren/fsm/feature"
	"warren/fsm/pattern"
	"warren/fsm/refusal"
	"warren/proto/adminpb"
)

// maxName is the longest name that AMQP can carry.
const maxName = 255

// Put returns a state with the entries of d that this package keeps, or a *refusal.Error for
// the first that is invalid. The state takes ownership of them.
func (s *State) Put(d *adminpb.Definitions, features feature.Set) (*State, error) {
	if !touches(d) {
		return s, nil
	}
	if err := checkValues(d); err != nil {
		return nil, err
	}
	s = s.fork()
	if err := s.putAll(d, features); err != nil {
		return nil, err
	}
	return s, nil
}

// checkValues makes the checks that need no state.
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

func (s *State) putAll(d *adminpb.Definitions, features feature.Set) error {
	for _, v := range d.Vhosts {
		s.storeVHost(v)
	}
	for _, u := range d.Users {
		if err := s.putUser(u); err != nil {
			return refusal.In(err, "user '%s'", u.Name)
		}
	}
	for _, p := range d.Permissions {
		if err := cmp.Or(s.RequireVHost(p.Vhost), s.storePermission(p, compileChecked), s.requireUser(p.User)); err != nil {
			return refusal.In(err, "permission of user '%s' in vhost '%s'", p.User, p.Vhost)
		}
	}
	for _, p := range d.TopicPermissions {
		if err := cmp.Or(s.RequireVHost(p.Vhost), s.storeTopicPermission(p, compileChecked), s.requireUser(p.User)); err != nil {
			return refusal.In(err, "topic permission of user '%s' in vhost '%s'", p.User, p.Vhost)
		}
	}
	for _, l := range d.VhostLimits {
		if err := cmp.Or(checkLimit(l, VHostLimitNames(features)...), s.RequireVHost(l.Owner)); err != nil {
			return refusal.In(err, "limit of vhost '%s'", l.Owner)
		}
		storeLimit(&s.vhostLimits, l)
	}
	for _, l := range d.UserLimits {
		if err := cmp.Or(checkLimit(l, MaxConnections, MaxChannels), s.requireUser(l.Owner)); err != nil {
			return refusal.In(err, "limit of user '%s'", l.Owner)
		}
		storeLimit(&s.userLimits, l)
	}
	for _, p := range d.GlobalParameters {
		s.storeParameter(p)
	}
	return nil
}

func touches(d *adminpb.Definitions) bool {
	return d != nil && len(d.Vhosts)+len(d.Users)+len(d.Permissions)+len(d.TopicPermissions)+
		len(d.VhostLimits)+len(d.UserLimits)+len(d.GlobalParameters) > 0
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
	if s.User(name) == nil {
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
	old := s.User(u.Name)
	if u.Password == nil {
		if old == nil {
			return refusal.Field("password", "a new user needs a password or a password_hash")
		}
		u.Password = old.Password
	}
	s.storeUser(u)
	return nil
}

func compileChecked(p Permission, source string) (*pattern.Pattern, error) {
	compiled, err := pattern.Compile(source)
	if err != nil {
		return nil, refusal.Field(p.String(), "%v", err)
	}
	return compiled, nil
}

// VHostLimitNames returns the limits that a virtual host can be given.
func VHostLimitNames(features feature.Set) []string {
	if features.VHostTotals {
		return []string{MaxConnections, MaxQueues, MaxMessages, MaxMessageBytes}
	}
	return []string{MaxConnections, MaxQueues}
}

func checkLimit(l *adminpb.Limit, names ...string) error {
	if last := len(names) - 1; !slices.Contains(names, l.Name) {
		return refusal.Field("name", "unknown limit '%s': use %s or %s", l.Name, strings.Join(names[:last], ", "), names[last])
	}
	return nil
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
