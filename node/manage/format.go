package manage

import (
	"maps"
	"slices"

	"warren/fsm/feature"
)

// Format is the cluster's data format, and what keeps it from rising.
type Format struct {
	Version uint32
	// Allowed is the highest format that each member allows, by name. It is zero for one that is down.
	Allowed map[string]uint32
	// HeldBackBy names the members that keep the cluster from a format that this node's build has.
	HeldBackBy []string
}

// Format reads the replica, and asks no other node.
func (s *Service) Format() Format {
	f := Format{Version: s.replica.Features().Version, Allowed: map[string]uint32{}, HeldBackBy: []string{}}
	announced := s.replica.AnnouncedVersions()
	for _, m := range s.Members() {
		// A wiped node and its old self share a name until one has replaced the other.
		if other, shared := f.Allowed[m.Name]; !shared || announced[m.ID] < other {
			f.Allowed[m.Name] = announced[m.ID]
		}
	}
	for _, name := range slices.Sorted(maps.Keys(f.Allowed)) {
		if f.Version < feature.Latest && f.Allowed[name] <= f.Version {
			f.HeldBackBy = append(f.HeldBackBy, name)
		}
	}
	return f
}
