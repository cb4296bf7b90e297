package fsm

import (
	"reflect"
	"testing"

	"warren/fsm/view"
)

func pointsToNothing(t reflect.Type) bool {
	if t.Kind() != reflect.Struct {
		return t.Kind() == reflect.String || t.Kind() == reflect.Uint64
	}
	for field := range t.Fields() {
		if !pointsToNothing(field.Type) {
			return false
		}
	}
	return true
}

func TestMeterIDsAreDistinctAndKeepNoMachineAlive(t *testing.T) {
	s := newScript(t, 1)
	s.runAll("a queue x")
	s.runAll("a exchange x direct")
	m := s.machine()
	q, _ := m.Queue("/", "x")
	x, _ := m.Exchange("/", "x")
	var ch view.Channel
	m.Channels().Read(0, &ch)
	seen := map[any]bool{}
	for _, id := range []any{q.ID, x.ID, ch.ID, m.VHostMeter("/").ID} {
		if id == nil || seen[id] || !pointsToNothing(reflect.TypeOf(id)) {
			t.Errorf("the ID %T is missing, is another's or holds a pointer", id)
		}
		seen[id] = true
	}
}
