// Package feature says what each version of the state machine does.
//
// Replicas must give equal results, so a build behaves as the cluster's version did, bugs
// included, until the log raises it. Code asks for a behaviour by name, never for a number.
package feature

// The versions that this build can run.
const (
	Oldest = 1
	Latest = 2
)

// Set is the behaviour of one version.
type Set struct {
	// Version is also the format of its proposals and snapshots.
	Version uint32

	Budget         bool // Whatever grows asks for room first, and waits or is refused.
	VHostTotals    bool // Virtual hosts have the limits max-messages and max-message-bytes.
	SplitWork      bool // Bulk work is spread over entries.
	Digests        bool // Replicas compare their states.
	ParksOversized bool // A message whose properties outgrow a consumer's frames is parked.
}

// Of returns what a version does.
func Of(version uint32) Set {
	second := version >= 2
	return Set{
		Version: version,
		Budget:  second, VHostTotals: second, SplitWork: second, Digests: second, ParksOversized: second,
	}
}
