package manage

import (
	"cmp"
	"context"

	"warren/fsm/access"
	"warren/fsm/view"
	"warren/node/definitions"
	"warren/node/rates"
	"warren/proto/adminpb"
)

// VHost is a virtual host and its totals.
type VHost struct {
	definitions.VHost
	view.Meter
	Rates rates.Rates
}

// VHosts lists the virtual hosts that the user may enter or monitor, by name.
func (a *Actor) VHosts() []VHost { return a.describeVHosts(a.monitored()) }

// VHost returns one virtual host to an administrator.
func (a *Actor) VHost(name string) (VHost, error) {
	if err := cmp.Or(a.needAdministrator(), a.needVHost(name)); err != nil {
		return VHost{}, err
	}
	return a.describeVHosts([]string{name})[0], nil
}

func (a *Actor) describeVHosts(names []string) []VHost {
	meters := a.service.vhostMeters(names, func(*view.Meter) {})
	return definitions.Each(names, func(name string) VHost {
		return VHost{definitions.VHostOf(a.access.VHost(name)), *meters[name], a.service.recorder.Rates(meters[name].ID)}
	})
}

// PutVHost creates a virtual host, in which the user may then do anything, or replaces its
// description and tags. A default queue type or protection that v leaves unset stays as it was.
func (a *Actor) PutVHost(ctx context.Context, v definitions.VHost) (created bool, err error) {
	stored, old := v.Proto(), a.access.VHost(v.Name)
	stored.DefaultQueueType = cmp.Or(stored.DefaultQueueType, old.GetDefaultQueueType())
	stored.ProtectedFromDeletion = stored.ProtectedFromDeletion || old.GetProtectedFromDeletion()
	d := &adminpb.Definitions{Vhosts: []*adminpb.VHost{stored}}
	if old == nil {
		d.Permissions = append(d.Permissions, access.FullPermission(a.name, v.Name))
	}
	return old == nil, a.putAsAdministrator(ctx, d)
}

// ProtectVHost sets whether a virtual host is protected from deletion.
func (a *Actor) ProtectVHost(ctx context.Context, name string, protected bool) error {
	if err := cmp.Or(a.needAdministrator(), a.needVHost(name)); err != nil {
		return err
	}
	stored := definitions.VHostOf(a.access.VHost(name)).Proto()
	stored.ProtectedFromDeletion = protected
	return a.service.put(ctx, &adminpb.Definitions{Vhosts: []*adminpb.VHost{stored}})
}

// DeleteVHost deletes a virtual host with all that is in it, and closes its connections.
func (a *Actor) DeleteVHost(ctx context.Context, name string) error {
	return a.removeAsAdministrator(ctx, &adminpb.Definitions{Vhosts: []*adminpb.VHost{{Name: name}}})
}
