package policy

import (
	"maps"
	"slices"
	"strings"

	"warren/amqpwire"
	"warren/fsm/access"
	"warren/fsm/pattern"
	"warren/fsm/refusal"
	"warren/proto/adminpb"
)

// targets gives the kinds that each value of apply-to selects.
var targets = map[string]Kind{
	"all":            Exchange | anyQueue,
	"exchanges":      Exchange,
	"queues":         anyQueue,
	"classic_queues": ClassicQueue | ParkingQueue,
	"quorum_queues":  QuorumQueue,
	"streams":        0,
}

// rule is a policy in the form that is applied.
type rule struct {
	*adminpb.Policy
	kinds      Kind
	pattern    *pattern.Pattern
	definition amqpwire.Table
	memory     int64
}

// newRule takes any policy. What it cannot interpret selects nothing, or sets nothing.
func newRule(p *adminpb.Policy, compiled *pattern.Pattern) *rule {
	r := &rule{Policy: p, kinds: targets[p.ApplyTo], pattern: compiled}
	if p.Operator {
		r.kinds &= anyQueue
	} else {
		r.kinds &^= ParkingQueue
	}
	r.definition, _ = amqpwire.RawTable(p.Definition).Decode()
	r.memory = r.measure()
	return r
}

// accept returns the rule of a new policy, if that is valid.
func accept(p *adminpb.Policy) (*rule, error) {
	if err := access.CheckName(p.Name); err != nil {
		return nil, err
	}
	if _, ok := targets[p.ApplyTo]; !ok {
		return nil, refusal.Field("apply-to", "apply-to must be one of %s, not '%s'",
			strings.Join(slices.Sorted(maps.Keys(targets)), ", "), p.ApplyTo)
	}
	compiled, err := pattern.CompileFilter(p.Pattern)
	if err != nil {
		return nil, refusal.Field("pattern", "%v", err)
	}
	r := newRule(p, compiled)
	return r, checkDefinition(r.definition, p.Operator)
}

func checkDefinition(definition amqpwire.Table, operator bool) error {
	if len(definition) == 0 {
		return refusal.Field("definition", "a policy's definition needs at least one key")
	}
	for _, name := range slices.Sorted(maps.Keys(definition)) {
		k, known := keys[name]
		if !known || operator && !k.operator {
			return refusal.Field("definition", "'%s' is not a recognised policy setting here: use %s",
				name, strings.Join(Keys(operator), ", "))
		}
		if k.check == nil {
			continue
		}
		if err := k.check(definition[name]); err != nil {
			return refusal.Field("definition", "'%s' %v", name, err)
		}
	}
	return nil
}
