package manage

import (
	"context"
	"slices"

	"warren/fsm/access"
	"warren/fsm/refusal"
)

// Actor is a user who has logged in, for the span of one request. Where its listings take a
// virtual host, the empty name stands for all that the user may see.
type Actor struct {
	service *Service
	access  *access.State
	name    string
}

// As returns the actor of a user whose identity the caller has verified, for a request that
// has passed through Lend.
func (s *Service) As(ctx context.Context, user string) (*Actor, error) {
	own := *s
	own.loan, _ = ctx.Value(loanKey{}).(*loan)
	a := &Actor{&own, s.replica.Access(), user}
	if !a.hasTag(access.Management, access.Policymaker, access.Monitoring, access.Administrator) {
		return nil, refusal.Deny("Not management user")
	}
	return a, nil
}

// Name returns the user's name.
func (a *Actor) Name() string { return a.name }

// Tags returns the user's tags.
func (a *Actor) Tags() []string { return a.access.User(a.name).GetTags() }

// PasswordHash changes whenever the password does, which lets a login cookie lapse with it.
func (a *Actor) PasswordHash() []byte { return a.access.User(a.name).GetPassword().GetHash() }

// LoopbackOnly reports whether the user is confined to requests that pass auth.LocalRequest.
func (a *Actor) LoopbackOnly() bool { return a.access.LoopbackOnly(a.name) }

// IsAdministrator reports whether the user may manage users, virtual hosts and the cluster.
func (a *Actor) IsAdministrator() bool { return a.hasTag(access.Administrator) }

// IsMonitor reports whether the user may see the nodes and everyone's connections.
func (a *Actor) IsMonitor() bool { return a.hasTag(access.Monitoring, access.Administrator) }

// IsPolicymaker reports whether the user may manage policies.
func (a *Actor) IsPolicymaker() bool { return a.hasTag(access.Policymaker, access.Administrator) }

// Allows reports whether the user has a permission for a queue or exchange.
func (a *Actor) Allows(vhost string, p access.Permission, resource string) bool {
	return a.access.Allows(a.name, vhost, p, resource)
}

func (a *Actor) hasTag(tags ...string) bool {
	return slices.ContainsFunc(tags, func(tag string) bool { return a.access.HasTag(a.name, tag) })
}

func need(has bool, role string) error {
	if !has {
		return refusal.Deny("Not %s user", role)
	}
	return nil
}

func (a *Actor) needAdministrator() error { return need(a.IsAdministrator(), "administrator") }
func (a *Actor) needMonitor() error       { return need(a.IsMonitor(), "monitor") }
func (a *Actor) needPolicymaker() error   { return need(a.IsPolicymaker(), "policymaker") }

func (a *Actor) maySee(vhost string) bool {
	return a.IsAdministrator() || a.access.MayEnter(a.name, vhost)
}

// see refuses a virtual host that is missing, or whose contents the user may not list.
func (a *Actor) see(vhost string) error {
	if err := a.needVHost(vhost); err != nil {
		return err
	}
	if !a.maySee(vhost) {
		return refusal.Deny("User not authorised to access virtual host")
	}
	return nil
}

func (a *Actor) needVHost(vhost string) error {
	if !a.access.HasVHost(vhost) {
		return refusal.Missing("no vhost '%s'", vhost)
	}
	return nil
}

// scope returns the virtual hosts that a listing covers.
func (a *Actor) scope(vhost string) ([]string, error) {
	if vhost != "" {
		return []string{vhost}, a.see(vhost)
	}
	return a.vhostsWhere(a.maySee), nil
}

// VHostNames returns the virtual hosts whose queues and exchanges the user may list.
func (a *Actor) VHostNames() []string { return a.vhostsWhere(a.maySee) }

// monitored returns the virtual hosts whose totals the user may see.
func (a *Actor) monitored() []string {
	return a.vhostsWhere(func(vhost string) bool { return a.IsMonitor() || a.maySee(vhost) })
}

func (a *Actor) vhostsWhere(keep func(string) bool) []string {
	var names []string
	for _, v := range a.access.VHosts() {
		if keep(v.Name) {
			names = append(names, v.Name)
		}
	}
	return names
}
