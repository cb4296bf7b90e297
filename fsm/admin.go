package fsm

import "warren/fsm/command"

// admin applies an operator's request and answers it.
func (m *Machine) admin(to Address, _ []byte) {
	m.result(to, command.ErrMalformed)
}
