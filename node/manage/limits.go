package manage

import (
	"cmp"
	"context"
	"slices"

	"warren/fsm/access"
	"warren/fsm/feature"
	"warren/fsm/refusal"
	"warren/proto/adminpb"
)

// VHostLimits lists the limits of virtual hosts, by owner and name.
func (a *Actor) VHostLimits(vhost string) ([]*adminpb.Limit, error) {
	vhosts, err := a.scope(vhost)
	if err != nil {
		return nil, err
	}
	return slices.DeleteFunc(a.access.VHostLimits(), func(l *adminpb.Limit) bool {
		_, covered := slices.BinarySearch(vhosts, l.Owner)
		return !covered
	}), nil
}

// PutVHostLimit sets one of access.VHostLimitNames. Negative is no limit.
func (a *Actor) PutVHostLimit(ctx context.Context, vhost, name string, value int64) error {
	if err := cmp.Or(a.needAdministrator(), a.needVHost(vhost)); err != nil {
		return err
	}
	return a.service.put(ctx, &adminpb.Definitions{VhostLimits: []*adminpb.Limit{{Owner: vhost, Name: name, Value: value}}})
}

// checkUpgraded refuses a limit that the cluster's version lacks, which the machine would call unknown.
func (s *Service) checkUpgraded(ctx context.Context, limits []*adminpb.Limit) error {
	known := func(features feature.Set, l *adminpb.Limit) bool {
		return slices.Contains(access.VHostLimitNames(features), l.Name)
	}
	for _, l := range limits {
		if known(s.replica.Features(), l) || !known(feature.Of(feature.Latest), l) {
			continue
		}
		if s.CatchUp(ctx); !known(s.replica.Features(), l) { // The version may have risen a moment ago.
			err := refusal.Field("name", "to set '%s', the cluster must first be upgraded on all nodes, with none run with --hold-format", l.Name)
			return refusal.In(err, "limit of vhost '%s'", l.Owner)
		}
	}
	return nil
}

// DeleteVHostLimit lifts a limit, if it is set.
func (a *Actor) DeleteVHostLimit(ctx context.Context, vhost, name string) error {
	if err := cmp.Or(a.needAdministrator(), a.needVHost(vhost)); err != nil {
		return err
	}
	return a.service.remove(ctx, &adminpb.Definitions{VhostLimits: []*adminpb.Limit{{Owner: vhost, Name: name}}})
}

// UserLimits lists the limits of a user or, if the name is empty, of all.
func (a *Actor) UserLimits(user string) ([]*adminpb.Limit, error) {
	err := a.needAdministrator()
	if user != "" {
		err = cmp.Or(err, a.needUser(user))
	}
	if err != nil {
		return nil, err
	}
	return slices.DeleteFunc(a.access.UserLimits(), func(l *adminpb.Limit) bool { return user != "" && l.Owner != user }), nil
}

// PutUserLimit sets access.MaxConnections or access.MaxChannels. Negative is no limit.
func (a *Actor) PutUserLimit(ctx context.Context, user, name string, value int64) error {
	return a.putAsAdministrator(ctx, &adminpb.Definitions{UserLimits: []*adminpb.Limit{{Owner: user, Name: name, Value: value}}})
}

// DeleteUserLimit lifts a limit, if it is set.
func (a *Actor) DeleteUserLimit(ctx context.Context, user, name string) error {
	return a.removeAsAdministrator(ctx, &adminpb.Definitions{UserLimits: []*adminpb.Limit{{Owner: user, Name: name}}})
}
