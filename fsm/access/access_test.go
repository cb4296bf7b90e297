package access

import (
	"bytes"
	"crypto/sha256"
	"errors"
	"fmt"
	"strings"
	"testing"

	"google.golang.org/protobuf/proto"

	"warren/fsm/feature"
	"warren/fsm/refusal"
	"warren/proto/adminpb"
	"warren/proto/commandpb"
)

var latest = feature.Of(feature.Latest)

func must(t *testing.T) func(*State, error) *State {
	return func(s *State, err error) *State {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
		return s
	}
}

func populated(t *testing.T) *State {
	return must(t)(Found(&commandpb.Founding{Vhost: "/", User: "admin", ClusterName: "c", CookieKey: []byte("k")}).Put(&adminpb.Definitions{
		Vhosts:           []*adminpb.VHost{{Name: "v"}},
		Users:            []*adminpb.User{{Name: "a.b", Password: &adminpb.Password{Hash: []byte("h")}}},
		Permissions:      []*adminpb.Permission{{User: "a.b", Vhost: "v", Write: `^amq\.default$`, Read: "log"}},
		TopicPermissions: []*adminpb.TopicPermission{{User: "a.b", Vhost: "v", Exchange: "x", Write: "^{vhost}/{username}$"}},
		VhostLimits:      []*adminpb.Limit{{Owner: "v", Name: MaxQueues, Value: 0}, {Owner: "v", Name: MaxConnections, Value: -1}},
		UserLimits:       []*adminpb.Limit{{Owner: "a.b", Name: MaxChannels, Value: 3}},
	}, latest))
}

func TestChecksSurviveASnapshot(t *testing.T) {
	encoded, err := populated(t).Marshal()
	s := must(t)(Unmarshal(encoded))
	if again, _ := s.Marshal(); err != nil || !bytes.Equal(encoded, again) {
		t.Fatalf("the encoding changed, or %v", err)
	}
	_, queuesLimited := s.VHostLimit("v", MaxQueues)
	_, connectionsLimited := s.VHostLimit("v", MaxConnections)
	for claim, holds := range map[string]bool{
		"an empty pattern allows nothing":     !s.Allows("a.b", "v", Configure, "q"),
		"the default exchange is amq.default": s.Allows("a.b", "v", Write, ""),
		"patterns are unanchored":             s.Allows("a.b", "v", Read, "my.logs"),
		"permissions are per vhost":           !s.MayEnter("a.b", "/") && !s.Allows("a.b", "/", Read, "log"),
		"variables expand":                    s.AllowsTopic("a.b", "v", Write, "x", "v/a.b"),
		"a name is not a pattern":             !s.AllowsTopic("a.b", "v", Write, "x", "v/a-b"),
		"without topic rules any key goes":    s.AllowsTopic("a.b", "v", Write, "y", "key"),
		"zero is a limit, and -1 is none":     queuesLimited && !connectionsLimited,
		"the founding is kept":                s.HasTag("admin", Administrator) && s.ClusterName() == "c" && string(s.CookieKey()) == "k",
	} {
		if !holds {
			t.Errorf("it is not so that %s", claim)
		}
	}
}

func TestAnyFoundingCanBeRestored(t *testing.T) {
	for _, s := range []*State{{}, Found(nil), Found(&commandpb.Founding{Vhost: "a\nb", User: "a\nb"})} {
		encoded, _ := s.Marshal()
		must(t)(Unmarshal(encoded))
	}
}

func TestGuestIsLocalUnlessTheClusterWasFoundedWithIt(t *testing.T) {
	for founding, want := range map[*commandpb.Founding]bool{
		{User: guest, LoopbackOnly: true}: true,
		{User: "admin"}:                   true,
		{User: guest}:                     false,
	} {
		s := must(t)(Found(founding).Put(&adminpb.Definitions{Users: []*adminpb.User{{Name: guest, Password: new(adminpb.Password)}}}, latest))
		encoded, _ := s.Marshal()
		if s = must(t)(Unmarshal(encoded)); s.LoopbackOnly(guest) != want || s.LoopbackOnly("admin") {
			t.Errorf("founded by %v: want %v", founding, want)
		}
	}
}

func TestRemovingTakesAlongWhatReferredToIt(t *testing.T) {
	before := populated(t)
	s := must(t)(before.Remove(&adminpb.Definitions{Users: []*adminpb.User{{Name: "a.b"}}}))
	if s.MayEnter("a.b", "v") || len(s.TopicPermissions())+len(s.UserLimits()) > 0 || len(s.VHostLimits()) != 2 {
		t.Errorf("without the user: %v", s.Definitions())
	}
	s = must(t)(before.Remove(&adminpb.Definitions{Vhosts: []*adminpb.VHost{{Name: "v"}}}))
	if s.MayEnter("a.b", "v") || len(s.TopicPermissions())+len(s.VHostLimits()) > 0 || len(s.UserLimits()) != 1 {
		t.Errorf("without the vhost: %v", s.Definitions())
	}
	if !before.MayEnter("a.b", "v") {
		t.Error("the old state changed")
	}
}

func TestARefusalNamesItsField(t *testing.T) {
	for field, d := range map[string]*adminpb.Definitions{
		"name":               {GlobalParameters: []*adminpb.GlobalParameter{{Name: ClusterNameParameter, Json: "7"}}},
		"default_queue_type": {Vhosts: []*adminpb.VHost{{Name: "w", DefaultQueueType: "stream"}}},
		"password":           {Users: []*adminpb.User{{Name: "new"}}},
		"write":              {Permissions: []*adminpb.Permission{{User: "a.b", Vhost: "v", Write: "("}}},
		"vhost":              {VhostLimits: []*adminpb.Limit{{Owner: "none", Name: MaxQueues}}},
		"user":               {TopicPermissions: []*adminpb.TopicPermission{{User: "none", Vhost: "v"}}},
	} {
		_, err := populated(t).Put(d, latest)
		if refused, ok := errors.AsType[*refusal.Error](err); !ok || refused.Field != field || refused.Entry == "" {
			t.Errorf("%s: got %#v", field, err)
		}
	}
}

func TestARestoreChecksNothing(t *testing.T) {
	encoded, _ := proto.Marshal(&adminpb.Access{Definitions: &adminpb.Definitions{
		Vhosts:           []*adminpb.VHost{{Name: "v\n", DefaultQueueType: "stream"}},
		Users:            []*adminpb.User{{Name: "no password"}},
		Permissions:      []*adminpb.Permission{{User: "gone", Vhost: "gone", Write: "(", Read: strings.Repeat("(?:.?){1000}", 4) + "!"}},
		TopicPermissions: []*adminpb.TopicPermission{{User: "gone", Vhost: "gone", Exchange: "x", Write: "("}},
		VhostLimits:      []*adminpb.Limit{{Owner: "gone", Name: "max-things"}},
		UserLimits:       []*adminpb.Limit{{Owner: "gone", Name: "max-things"}},
		GlobalParameters: []*adminpb.GlobalParameter{{Name: "p", Json: "{"}},
	}})
	s := must(t)(Unmarshal(encoded))
	if again, _ := s.Marshal(); !bytes.Equal(again, encoded) {
		t.Errorf("it came back as %v", s.Definitions())
	}
	if !s.Allows("gone", "gone", Read, "q!") || s.Allows("gone", "gone", Write, "(") || s.AllowsTopic("gone", "gone", Write, "x", "(") {
		t.Error("a slow pattern does not match, or a broken one does")
	}
}

func TestLimitsOnMessagesNeedTheirVersion(t *testing.T) {
	for _, name := range []string{MaxMessages, MaxMessageBytes} {
		d := &adminpb.Definitions{VhostLimits: []*adminpb.Limit{{Owner: "v", Name: name, Value: 5}}}
		want := "unknown limit '" + name + "': use max-connections or max-queues"
		if _, err := populated(t).Put(d, feature.Of(1)); err == nil || err.Error() != want {
			t.Errorf("at version 1: %v", err)
		}
		if limit, _ := must(t)(populated(t).Put(d, latest)).VHostLimit("v", name); limit != 5 {
			t.Errorf("%s is %d", name, limit)
		}
	}
}

// The libraries for JSON and protocol buffers are not frozen, so these pin what is used of them.
func TestTheEncodingIsThatOfTheFirstRelease(t *testing.T) {
	encoded, _ := populated(t).Marshal()
	if sum := fmt.Sprintf("%.8x", sha256.Sum256(encoded)); sum != "b5b57e7ee88c4cab" {
		t.Errorf("the digest is %s", sum)
	}
	nested := func(depth int) string { return strings.Repeat("[", depth) + strings.Repeat("]", depth) }
	for text, valid := range map[string]bool{
		`{"a":1,"a":2}`: true, `"\ud800"`: true, "1e999": true, nested(10_000): true,
		nested(10_001): false, "01": false, "[1,]": false, "\"\n\"": false, "": false,
	} {
		if err := checkParameter(&adminpb.GlobalParameter{Name: "p", Json: text}); valid != (err == nil) {
			t.Errorf("%.20s: %v", text, err)
		}
	}
	if name := clusterNameIn(&adminpb.GlobalParameter{Json: ` "\ud800\u00e9" `}); name != "\ufffdé" {
		t.Errorf("the name is %q", name)
	}
}
