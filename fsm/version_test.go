package fsm

import (
	"bytes"
	"errors"
	"testing"

	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"

	"warren/fsm/command"
	"warren/fsm/feature"
	"warren/proto/adminpb"
	"warren/proto/commandpb"
)

// stops reports whether a proposal has something that the machine does not know.
func stops(m *Machine, log *memoryLog, proposal []byte) bool {
	log.entries = append(log.entries, proposal)
	_, err := m.Apply(Meta{Index: uint64(len(log.entries) - 1), Offset: entryPadding}, proposal, nil)
	return errors.Is(err, command.ErrNewerFormat)
}

func withNewField[M proto.Message](m M) M {
	m.ProtoReflect().SetUnknown(protowire.AppendVarint(protowire.AppendTag(nil, 99, protowire.VarintType), 1))
	return m
}

func TestWhatANodeDoesNotKnowStopsIt(t *testing.T) {
	control := func(c *commandpb.Control) func(*script) []byte {
		return func(s *script) []byte {
			proposal, _ := command.EncodeControl(s.version(), c)
			return proposal
		}
	}
	batch := func(op command.Op, flags command.Flags, payload []byte) func(*script) []byte {
		return func(s *script) []byte {
			c := s.channel("a")
			if op == command.OpenConnection {
				c = s.newClient("new", "n1")
			}
			info, _ := s.machine().Epoch(c.Epoch)
			return command.EncodeBatch(s.version(), c.Epoch, info.Sequence+1, command.Command{Op: op, Flags: flags, Handle: c.Handle, Payload: payload}.Append(nil))
		}
	}
	message := func(op command.Op, m proto.Message) func(*script) []byte {
		payload, _ := proto.Marshal(m)
		return batch(op, 0, payload)
	}
	putUser := func(u *adminpb.User) func(*script) []byte {
		return message(command.Admin, &adminpb.Command{Kind: &adminpb.Command_Put{Put: &adminpb.Definitions{Users: []*adminpb.User{u}}}})
	}
	for name, proposal := range map[string]func(*script) []byte{
		"format":             func(*script) []byte { return []byte{feature.Latest + 1, 1} },
		"kind of proposal":   func(*script) []byte { return []byte{feature.Latest, 9} },
		"version":            control(&commandpb.Control{Kind: &commandpb.Control_RaiseVersion{RaiseVersion: &commandpb.RaiseVersion{Version: feature.Latest + 1}}}),
		"control":            control(withNewField(&commandpb.Control{})),
		"field of a control": control(&commandpb.Control{Kind: &commandpb.Control_Tick{Tick: withNewField(&commandpb.Tick{})}}),
		"operation":          batch(200, 0, nil),
		"flag":               batch(command.Barrier, 0x80, nil),
		"flag in a commit":   batch(command.Transaction, 0, command.Command{Op: command.Publish, Flags: 0x80, Handle: 1}.Append(nil)),
		"field of a client":  message(command.OpenConnection, withNewField(&commandpb.Connection{Vhost: "/", User: "guest"})),
		"request":            message(command.Admin, withNewField(&adminpb.Command{})),
		"field of an entry":  putUser(withNewField(&adminpb.User{Name: "u"})),
		"value of an enum":   putUser(&adminpb.User{Name: "u", Password: &adminpb.Password{Algorithm: 99}}),
	} {
		s := newScript(t, 1)
		if s.runAll("a tx"); !stops(s.machine(), &s.log, proposal(s)) {
			t.Errorf("an unknown %s is skipped", name)
		}
	}
}

func TestANewerSnapshotIsRefused(t *testing.T) {
	for _, snapshot := range [][]byte{{feature.Latest + 1, 1}, {1, feature.Latest + 1}} {
		if _, err := Restore(bytes.NewReader(snapshot), nil); !errors.Is(err, command.ErrNewerFormat) {
			t.Errorf("restoring %v gave %v", snapshot, err)
		}
	}
}
