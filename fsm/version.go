package fsm

import (
	"fmt"

	"warren/fsm/command"
	"warren/fsm/feature"
)

// Features returns what the machine's version does. Every member supports that version.
func (m *Machine) Features() feature.Set { return m.features }

func (m *Machine) raiseVersion(version uint32) {
	if version > feature.Latest {
		m.stop(fmt.Errorf("%w: it needs version %d, and this build has %d", command.ErrNewerFormat, version, feature.Latest))
	} else if version > m.features.Version {
		m.features = feature.Of(version)
	}
}
