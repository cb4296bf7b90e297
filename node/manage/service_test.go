package manage

import (
	"slices"
	"testing"

	"warren/cluster"
	"warren/fsm/refusal"
	"warren/node/definitions"
	"warren/proto/adminpb"
)

// A file within its own limit can be this large: a digit and a comma become nine bytes.
func TestAnImportThatTheLogCannotHoldIsRefused(t *testing.T) {
	queue := &adminpb.Queue{Name: "q", Arguments: make([]byte, 1<<20)}
	large := &adminpb.Definitions{Queues: slices.Repeat([]*adminpb.Queue{queue}, cluster.MaxProposal>>20)}
	if err := new(Service).Import(t.Context(), &definitions.Import{Definitions: large}); !refusal.Is(err, refusal.Invalid) {
		t.Errorf("got %v, want a refusal", err)
	}
}
