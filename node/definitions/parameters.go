package definitions

import (
	"encoding/json"
	"maps"
	"slices"

	"warren/amqpwire"
	"warren/fsm/refusal"
	"warren/node/apijson"
	"warren/proto/adminpb"
)

// The components whose parameters Warren runs.
const (
	VHostLimitsComponent    = "vhost-limits"
	OperatorPolicyComponent = "operator_policy"
)

// Parameter is how RabbitMQ stores limits, operator policies and the settings of plugins.
type Parameter struct {
	VHost     string          `json:"vhost,omitempty"`
	Component string          `json:"component"`
	Name      string          `json:"name"`
	Value     json.RawMessage `json:"value"`
}

// Supported reports whether Warren has the parameter's component.
func (p Parameter) Supported() bool {
	return p.Component == VHostLimitsComponent || p.Component == OperatorPolicyComponent
}

// AddTo adds the limits or the operator policy that the parameter stands for.
func (p Parameter) AddTo(d *adminpb.Definitions) error {
	if !p.Supported() {
		return refusal.Field("component", "Warren has no component '%s', so it cannot run '%s'", p.Component, p.Name)
	}
	if len(p.Value) == 0 {
		return refusal.Field("value", "'value' is missing")
	}
	if p.Component == OperatorPolicyComponent {
		var policy Policy
		err := apijson.Unmarshal(p.Value, &policy)
		policy.VHost, policy.Name = p.VHost, p.Name
		d.Policies = append(d.Policies, policy.Proto(true))
		return err
	}
	var limits apijson.Table
	if err := apijson.Unmarshal(p.Value, &limits); err != nil {
		return err
	}
	return appendLimits(&d.VhostLimits, p.VHost, limits)
}

func appendLimits(to *[]*adminpb.Limit, owner string, limits apijson.Table) error {
	for _, name := range slices.Sorted(maps.Keys(limits)) {
		value, ok := amqpwire.Int(limits[name])
		if !ok {
			return refusal.Field("value", "the limit '%s' must be a whole number", name)
		}
		*to = append(*to, &adminpb.Limit{Owner: owner, Name: name, Value: value})
	}
	return nil
}

// LimitsByOwner groups limits by their user or virtual host.
func LimitsByOwner(limits []*adminpb.Limit) map[string]apijson.Table {
	owners := map[string]apijson.Table{}
	for _, l := range limits {
		if owners[l.Owner] == nil {
			owners[l.Owner] = apijson.Table{}
		}
		owners[l.Owner][l.Name] = l.Value
	}
	return owners
}

// ParametersOf is the reverse of AddTo. It passes over policies that are not an operator's.
func ParametersOf(vhostLimits []*adminpb.Limit, policies []*adminpb.Policy) []Parameter {
	parameters := []Parameter{}
	add := func(vhost, component, name string, value any) {
		encoded, _ := json.Marshal(value) // Tables always encode.
		parameters = append(parameters, Parameter{vhost, component, name, encoded})
	}
	limits := LimitsByOwner(vhostLimits)
	for _, vhost := range slices.Sorted(maps.Keys(limits)) {
		add(vhost, VHostLimitsComponent, "limits", limits[vhost])
	}
	for _, p := range policies {
		if p.Operator {
			value := PolicyOf(p)
			value.VHost, value.Name = "", ""
			add(p.Vhost, OperatorPolicyComponent, p.Name, value)
		}
	}
	return parameters
}
