package access

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"google.golang.org/protobuf/encoding/protowire"

	"warren/fsm/footprint/heaptest"
	"warren/proto/adminpb"
)

// tenants returns users with a permission each, in whose pattern $ stands for the user.
func tenants(count int, pattern string) *adminpb.Definitions {
	d := &adminpb.Definitions{Vhosts: []*adminpb.VHost{{Name: "/"}}}
	for i := range count {
		name := fmt.Sprintf("user%07d", i)
		own := strings.ReplaceAll(pattern, "$", name)
		d.Users = append(d.Users, &adminpb.User{Name: name, Tags: []string{Management}, Password: &adminpb.Password{Hash: make([]byte, 60)}})
		d.Permissions = append(d.Permissions, &adminpb.Permission{User: name, Vhost: "/", Configure: own, Write: own, Read: ".*"})
	}
	return d
}

func TestAStateCostsWhatItTakes(t *testing.T) {
	tagged, unknown := tenants(20, ".*"), tenants(20, ".*")
	for i := range tagged.Users {
		tagged.Users[i].Tags = slices.Repeat([]string{"t"}, 1025)
		unknown.Users[i].Password.ProtoReflect().SetUnknown(protowire.AppendBytes(protowire.AppendTag(nil, 99, protowire.BytesType), make([]byte, 50_000)))
	}
	for name, d := range map[string]*adminpb.Definitions{
		"one user": tenants(1, ".*"), "shared patterns": tenants(3000, ".*"), "own patterns": tenants(1000, `^$\.`),
		"costly patterns": tenants(20, `^$\pL{1000}`), "tags": tagged, "unknown fields": unknown, "every sort": populated(t).Definitions(),
	} {
		put := must(t)(new(State).Put(d, latest))
		encoded, _ := put.Marshal()
		heaptest.Check(t, name, 1+int(1<<20/put.Memory()), 2.2, func() (any, int64) {
			s := must(t)(Unmarshal(encoded))
			return s, s.Memory()
		})
	}
	encoded, _ := must(t)(new(State).Put(tenants(4000, ".*"), latest)).Marshal()
	heaptest.Check(t, "thinned", 1, 2.2, func() (any, int64) {
		s := must(t)(Unmarshal(encoded))
		for i, u := range s.Users() {
			if i%4 != 0 {
				s = must(t)(s.Remove(&adminpb.Definitions{Users: []*adminpb.User{u}}))
			}
		}
		return s, s.Memory()
	})
}

func TestTheCostFollowsFromTheContentAndOldStatesStay(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	name := func() string { return fmt.Sprint(random.IntN(8)) }
	s := new(State)
	for step := range 1500 {
		user, vhost := name(), name()
		d := []*adminpb.Definitions{
			{Users: []*adminpb.User{{Name: user, Password: &adminpb.Password{Hash: []byte(name())}}}},
			{Vhosts: []*adminpb.VHost{{Name: vhost}}},
			{Permissions: []*adminpb.Permission{{User: user, Vhost: vhost, Write: name(), Read: name()}}},
			{TopicPermissions: []*adminpb.TopicPermission{{User: user, Vhost: vhost, Exchange: name()[:random.IntN(2)], Read: "{vhost}" + name()}}},
			{VhostLimits: []*adminpb.Limit{{Owner: vhost, Name: MaxMessages}}, UserLimits: []*adminpb.Limit{{Owner: user, Name: MaxChannels}}},
		}[random.IntN(5)]
		before, _ := s.Marshal()
		next, err := s.Put(d, latest)
		if random.IntN(5) == 0 {
			next, err = s.Remove(d)
		}
		if after, _ := s.Marshal(); !slices.Equal(before, after) {
			t.Fatalf("step %d: the old state changed", step)
		}
		if restored := must(t)(Unmarshal(before)); restored.Memory() != s.Memory() {
			t.Fatalf("step %d: the cost is %d, and %d after a restore", step, s.Memory(), restored.Memory())
		}
		if err == nil {
			s = next
		}
	}
}

// changeOne puts a user with a virtual host of their own, and removes both.
func changeOne(s *State) {
	d := &adminpb.Definitions{Vhosts: []*adminpb.VHost{{Name: "own"}}, Users: []*adminpb.User{{Name: "user0000500+", Password: new(adminpb.Password)}}}
	d.Permissions = append(d.Permissions, FullPermission(d.Users[0].Name, "own"))
	s, _ = s.Put(d, latest)
	_, _ = s.Remove(&adminpb.Definitions{Vhosts: d.Vhosts, Users: d.Users})
}

func TestAChangeCopiesLittle(t *testing.T) {
	s := must(t)(new(State).Put(tenants(10_000, ".*"), latest))
	used := heaptest.Measure(func() any { return must(t)(s.Put(tenants(1, "x"), latest)) })
	if used > s.Memory()/100 {
		t.Errorf("a change to %d bytes takes %d more", s.Memory(), used)
	}
}

func BenchmarkChangeAmongAMillionUsers(b *testing.B) {
	s, _ := new(State).Put(tenants(1_000_000, ".*"), latest)
	b.ReportAllocs()
	for b.Loop() {
		changeOne(s)
	}
}

func BenchmarkPutTenThousandUsers(b *testing.B) {
	for name, d := range map[string]*adminpb.Definitions{"shared-patterns": tenants(10_000, ".*"), "own-patterns": tenants(10_000, `^$\.`)} {
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				_, _ = new(State).Put(d, latest)
			}
		})
	}
}
