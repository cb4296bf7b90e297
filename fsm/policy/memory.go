package policy

import (
	"warren/fsm/arguments"
	"warren/fsm/footprint"
)

// EffectiveMemory is the cost of what For returns, which is all that a queue or exchange keeps.
const EffectiveMemory = 24

const (
	setMemory  = 32
	ruleMemory = 224 // A rule, its message and its place in the set.
)

// Memory is the cost of the set, with its compiled patterns. An empty one costs nothing.
func (s *Set) Memory() int64 {
	if len(s.all()) == 0 {
		return 0
	}
	return setMemory + s.memory
}

func (r *rule) measure() int64 {
	encoded := footprint.Strings(r.Vhost, r.Name, r.Pattern, r.ApplyTo) + footprint.Bytes(len(r.Definition)) +
		footprint.Appended(len(r.ProtoReflect().GetUnknown()), 1)
	return ruleMemory + encoded + r.pattern.Memory() + arguments.Memory(r.definition)
}
