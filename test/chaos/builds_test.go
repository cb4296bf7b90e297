package chaos

import (
	_ "embed"
	"slices"
	"testing"

	"warren/test/chaos/history"
	"warren/test/harness"
)

//go:embed testdata/miniature.go
var miniatureSource string

// miniature is in every build that a run uses. It changes sizes, routes and the disk, and no logic.
var miniature = []harness.Patch{
	{File: "cluster/miniature.go", New: miniatureSource},
	{File: "cluster/group.go", Old: "g := newGroup(cfg, tuning)", New: "miniature(&tuning, &options); g := newGroup(cfg, tuning)"},
}

// sabotages are builds with a bug, and the rule by which the checker must catch each.
var sabotages = []struct {
	name    string
	patches []harness.Patch
	breaks  history.Rule
}{
	{"confirm-before-commit", []harness.Patch{{
		File: "node/amqp/publish.go",
		Old:  "return staged",
		New:  "ch.confirmEarly(); return staged",
	}, {
		File: "node/amqp/encoder.go",
		Old:  "case fsm.Confirm:",
		New:  "case fsm.Confirm: if out.detail == nil { break }",
	}, {
		File: "node/amqp/early.go",
		New: `package amqp
			import "warren/fsm"
			func (ch *channel) confirmEarly() { ch.Receive([]fsm.Effect{{Kind: fsm.Confirm, Count: 1, Detail: "early"}}); ch.Flush() }`,
	}}, history.Lost},

	{"no-sequence-check", []harness.Patch{{
		File: "fsm/apply.go",
		Old:  "if e == nil || p.Sequence != e.Sequence+1 {",
		New:  "if e != nil { e.Sequence = p.Sequence - 1 } else {",
	}}, history.Duplicated},
}

func TestPatchesFit(t *testing.T) {
	for _, s := range sabotages {
		harness.Overlay(t, slices.Concat(miniature, s.patches)...)
	}
}
