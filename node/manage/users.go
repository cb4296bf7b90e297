package manage

import (
	"cmp"
	"context"
	"slices"

	"warren/fsm/refusal"
	"warren/node/definitions"
	"warren/proto/adminpb"
)

// Users lists the users by name.
func (a *Actor) Users() ([]definitions.User, error) {
	if err := a.needAdministrator(); err != nil {
		return nil, err
	}
	limits := definitions.LimitsByOwner(a.access.UserLimits())
	return definitions.Each(a.access.Users(), func(u *adminpb.User) definitions.User { return definitions.UserOf(u, limits[u.Name]) }), nil
}

// User returns one user.
func (a *Actor) User(name string) (definitions.User, error) {
	if err := cmp.Or(a.needAdministrator(), a.needUser(name)); err != nil {
		return definitions.User{}, err
	}
	return definitions.UserOf(a.access.User(name), definitions.LimitsByOwner(a.access.UserLimits())[name]), nil
}

func (a *Actor) needUser(name string) error {
	if a.access.User(name) == nil {
		return refusal.Missing("no user '%s'", name)
	}
	return nil
}

// PutUser creates a user, or replaces their password and tags. It leaves limits alone.
func (a *Actor) PutUser(ctx context.Context, u definitions.User) (created bool, err error) {
	if err := a.needAdministrator(); err != nil {
		return false, err
	}
	stored, err := u.Proto()
	if err != nil {
		return false, err
	}
	return a.access.User(u.Name) == nil, a.service.put(ctx, &adminpb.Definitions{Users: []*adminpb.User{stored}})
}

// SetTags replaces a user's tags and keeps their password.
func (a *Actor) SetTags(ctx context.Context, name string, tags []string) error {
	if err := cmp.Or(a.needAdministrator(), a.needUser(name)); err != nil {
		return err
	}
	return a.service.put(ctx, &adminpb.Definitions{Users: []*adminpb.User{{Name: name, Tags: tags}}})
}

// DeleteUser deletes a user and closes their connections.
func (a *Actor) DeleteUser(ctx context.Context, name string) error {
	return a.removeAsAdministrator(ctx, &adminpb.Definitions{Users: []*adminpb.User{{Name: name}}})
}

// DeleteUsers deletes those of some users that exist.
func (a *Actor) DeleteUsers(ctx context.Context, names []string) error {
	var d adminpb.Definitions
	for _, name := range slices.Compact(slices.Sorted(slices.Values(names))) {
		if a.access.User(name) != nil {
			d.Users = append(d.Users, &adminpb.User{Name: name})
		}
	}
	return a.removeAsAdministrator(ctx, &d)
}

func (a *Actor) putAsAdministrator(ctx context.Context, d *adminpb.Definitions) error {
	if err := a.needAdministrator(); err != nil {
		return err
	}
	return a.service.put(ctx, d)
}

func (a *Actor) removeAsAdministrator(ctx context.Context, d *adminpb.Definitions) error {
	if err := a.needAdministrator(); err != nil {
		return err
	}
	return a.service.remove(ctx, d)
}

// grantsOf keeps the permissions of a user and a virtual host. An empty name stands for any.
func grantsOf[Stored interface {
	GetUser() string
	GetVhost() string
}, Result any](a *Actor, user, vhost string, all []Stored, convert func(Stored) Result) ([]Result, error) {
	err := a.needAdministrator()
	if user != "" {
		err = cmp.Or(err, a.needUser(user))
	}
	if vhost != "" {
		err = cmp.Or(err, a.needVHost(vhost))
	}
	if err != nil {
		return nil, err
	}
	return definitions.Each(slices.DeleteFunc(all, func(p Stored) bool {
		return user != "" && p.GetUser() != user || vhost != "" && p.GetVhost() != vhost
	}), convert), nil
}

// Permissions lists the permissions of a user in a virtual host. An empty name stands for any.
func (a *Actor) Permissions(user, vhost string) ([]definitions.Permission, error) {
	return grantsOf(a, user, vhost, a.access.Permissions(), definitions.PermissionOf)
}

// PutPermission sets what a user may do in a virtual host, on open connections too.
func (a *Actor) PutPermission(ctx context.Context, p definitions.Permission) (created bool, err error) {
	return !a.access.MayEnter(p.User, p.VHost), a.putAsAdministrator(ctx, &adminpb.Definitions{Permissions: []*adminpb.Permission{p.Proto()}})
}

// DeletePermission shuts a user out of a virtual host.
func (a *Actor) DeletePermission(ctx context.Context, user, vhost string) error {
	return a.removeAsAdministrator(ctx, &adminpb.Definitions{Permissions: []*adminpb.Permission{{User: user, Vhost: vhost}}})
}

// TopicPermissions is like Permissions.
func (a *Actor) TopicPermissions(user, vhost string) ([]definitions.TopicPermission, error) {
	return grantsOf(a, user, vhost, a.access.TopicPermissions(), definitions.TopicPermissionOf)
}

// PutTopicPermission sets the routing keys that a user may use with a topic exchange.
func (a *Actor) PutTopicPermission(ctx context.Context, p definitions.TopicPermission) (created bool, err error) {
	return !a.access.HasTopicRules(p.User, p.VHost, p.Exchange),
		a.putAsAdministrator(ctx, &adminpb.Definitions{TopicPermissions: []*adminpb.TopicPermission{p.Proto()}})
}

// DeleteTopicPermission lifts the rules for an exchange or, if its name is empty, for all.
func (a *Actor) DeleteTopicPermission(ctx context.Context, user, vhost, exchange string) error {
	return a.removeAsAdministrator(ctx, &adminpb.Definitions{
		TopicPermissions: []*adminpb.TopicPermission{{User: user, Vhost: vhost, Exchange: exchange}},
	})
}
