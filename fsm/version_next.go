//go:build warren_next

package fsm

import "warren/fsm/command"

// MaxVersion is raised in this build, which stands in for the next release in upgrade tests.
const MaxVersion = 2

// Echo is the command that this build adds: a request that is answered with its payload.
const Echo = command.Admin + 1

func (m *Machine) applyNewer(to Address, c command.Command) {
	if c.Op == Echo && m.version >= 2 {
		m.result(to, string(c.Payload))
	}
}
