//go:build !warren_next

package fsm

import "warren/fsm/command"

// MaxVersion is the highest version of the machine that this build can run.
const MaxVersion = 1

// applyNewer has no commands to add in the first version.
func (m *Machine) applyNewer(Address, command.Command) {}
