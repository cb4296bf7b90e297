package policy

import (
	"maps"

	"warren/amqpwire"
)

// Effective is what governs one queue or exchange: at most one policy and one operator policy.
// It never changes, and nil means that none matches.
type Effective struct {
	kind             Kind
	policy, operator *rule
}

// For returns the matching policy and operator policy of the highest priority.
func (s *Set) For(kind Kind, name string) *Effective {
	if kind == Exchange && name == "" {
		return nil
	}
	found := Effective{kind: kind}
	for _, r := range s.all() {
		best := &found.policy
		if r.Operator {
			best = &found.operator
		}
		if *best == nil && r.kinds&kind != 0 && r.pattern.Match(name) {
			*best = r
		}
	}
	if found.policy == nil && found.operator == nil {
		return nil
	}
	return new(found)
}

// Names returns the names of the policy and the operator policy. Either may be empty.
func (e *Effective) Names() (policy, operator string) {
	if e != nil && e.policy != nil {
		policy = e.policy.Name
	}
	if e != nil && e.operator != nil {
		operator = e.operator.Name
	}
	return policy, operator
}

// Definition returns the two definitions merged: of two limits the tighter, and otherwise the
// operator's value.
func (e *Effective) Definition() amqpwire.Table {
	merged := amqpwire.Table{}
	if e == nil {
		return merged
	}
	if e.policy != nil {
		maps.Copy(merged, e.policy.definition)
	}
	if e.operator == nil {
		return merged
	}
	for name, value := range e.operator.definition {
		if e.kind == ParkingQueue && name != "max-length" && name != "max-length-bytes" {
			continue
		}
		if keys[name].limit {
			value = tighter(value, merged[name])
		}
		merged[name] = value
	}
	return merged
}

// Apply returns the arguments in force, given those that were declared, which it leaves alone.
// As on RabbitMQ, the tighter of two limits wins, and otherwise the argument does, but for the
// overflow of a quorum queue.
func (e *Effective) Apply(declared amqpwire.Table) amqpwire.Table {
	if e == nil {
		return declared
	}
	inForce := amqpwire.Table{}
	maps.Copy(inForce, declared)
	for name, value := range e.Definition() {
		if keys[name].check == nil || (name == alternateExchange) != (e.kind == Exchange) {
			continue
		}
		argument := "x-" + name
		if name == alternateExchange {
			argument = name
		}
		switch own, isDeclared := declared[argument]; {
		case keys[name].limit:
			inForce[argument] = tighter(value, own)
		case !isDeclared, name == "overflow" && e.kind == QuorumQueue:
			inForce[argument] = value
		}
	}
	return inForce
}

// tighter returns the lower of two limits, of which other may be absent. Negative is no limit.
func tighter(limit, other any) any {
	a, _ := amqpwire.Int(limit)
	if b, ok := amqpwire.Int(other); ok && b >= 0 && (a < 0 || b < a) {
		return other
	}
	return limit
}
