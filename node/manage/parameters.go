package manage

import (
	"cmp"
	"context"
	"encoding/json"
	"slices"

	"warren/fsm/access"
	"warren/fsm/refusal"
	"warren/node/definitions"
	"warren/proto/adminpb"
)

// Parameters lists limits and operator policies as RabbitMQ's parameters. An empty component
// stands for any.
func (a *Actor) Parameters(component, vhost string) ([]definitions.Parameter, error) {
	limits, err := a.VHostLimits(vhost)
	if err := cmp.Or(a.needPolicymaker(), err); err != nil {
		return nil, err
	}
	vhosts, _ := a.scope(vhost)
	return slices.DeleteFunc(definitions.ParametersOf(limits, a.service.storedPolicies(vhosts)), func(p definitions.Parameter) bool {
		return component != "" && p.Component != component
	}), nil
}

// Parameter returns one parameter.
func (a *Actor) Parameter(component, vhost, name string) (definitions.Parameter, error) {
	parameters, err := a.Parameters(component, vhost)
	for _, p := range parameters {
		if p.Name == name {
			return p, nil
		}
	}
	return definitions.Parameter{}, cmp.Or(err, refusal.Missing("no %s parameter '%s' in vhost '%s'", component, name, vhost))
}

// PutParameter sets the limits or the operator policy that a parameter stands for, and refuses
// any other component by name.
func (a *Actor) PutParameter(ctx context.Context, p definitions.Parameter) (created bool, err error) {
	var d adminpb.Definitions
	if err := cmp.Or(a.needPolicymaker(), a.see(p.VHost), p.AddTo(&d)); err != nil {
		return false, err
	}
	_, missing := a.Parameter(p.Component, p.VHost, p.Name)
	return missing != nil, a.putAsAdministrator(ctx, &d)
}

// DeleteParameter removes what a parameter stands for.
func (a *Actor) DeleteParameter(ctx context.Context, component, vhost, name string) error {
	var d adminpb.Definitions
	p, err := a.Parameter(component, vhost, name)
	if err := cmp.Or(err, p.AddTo(&d)); err != nil {
		return err
	}
	return a.removeAsAdministrator(ctx, &d)
}

// GlobalParameters lists the global parameters by name.
func (a *Actor) GlobalParameters() ([]definitions.GlobalParameter, error) {
	if err := a.needPolicymaker(); err != nil {
		return nil, err
	}
	return definitions.Each(a.access.GlobalParameters(), definitions.GlobalParameterOf), nil
}

// GlobalParameter returns one global parameter.
func (a *Actor) GlobalParameter(name string) (definitions.GlobalParameter, error) {
	parameters, err := a.GlobalParameters()
	for _, p := range parameters {
		if p.Name == name {
			return p, nil
		}
	}
	return definitions.GlobalParameter{}, cmp.Or(err, refusal.Missing("no global parameter '%s'", name))
}

// PutGlobalParameter stores a value.
func (a *Actor) PutGlobalParameter(ctx context.Context, p definitions.GlobalParameter) (created bool, err error) {
	if err = a.needPolicymaker(); p.Name == access.ClusterNameParameter {
		err = a.needAdministrator()
	}
	if err != nil {
		return false, err
	}
	_, missing := a.GlobalParameter(p.Name)
	return missing != nil, a.service.put(ctx, &adminpb.Definitions{GlobalParameters: []*adminpb.GlobalParameter{p.Proto()}})
}

// DeleteGlobalParameter removes a value.
func (a *Actor) DeleteGlobalParameter(ctx context.Context, name string) error {
	if err := a.needPolicymaker(); err != nil {
		return err
	}
	return a.service.remove(ctx, &adminpb.Definitions{GlobalParameters: []*adminpb.GlobalParameter{{Name: name}}})
}

// ClusterName returns the cluster's name.
func (a *Actor) ClusterName() string { return a.access.ClusterName() }

// SetClusterName renames the cluster.
func (a *Actor) SetClusterName(ctx context.Context, name string) error {
	value, _ := json.Marshal(name) // A string always encodes.
	_, err := a.PutGlobalParameter(ctx, definitions.GlobalParameter{Name: access.ClusterNameParameter, Value: value})
	return err
}
