package death

import (
	"reflect"
	"testing"

	"warren/amqpwire"
	"warren/fsm/command"
)

func to(exchange string) Route { return Route{Exchange: exchange, HasExchange: true} }

func TestHeaders(t *testing.T) {
	var h *History
	h = h.After(Event{"work", Expired, 10, Route{"retry", "k2", true, true}})
	h = h.After(Event{"pause", Rejected, 20, to("back")})
	h = h.After(Event{"work", Expired, 30, to("retry")})

	got := amqpwire.Table{}
	h.AddHeaders(got, &command.Message{Exchange: []byte("orders"), RoutingKey: []byte("k1")}, &amqpwire.Properties{
		Flags: amqpwire.HasExpiration, Expiration: []byte("500"), Headers: amqpwire.AppendTable(nil, amqpwire.Table{"CC": []any{"copy", 1}}),
	})
	want := amqpwire.Table{
		"x-first-death-queue": "work", "x-first-death-reason": "expired", "x-first-death-exchange": "orders",
		"x-last-death-queue": "work", "x-last-death-reason": "expired", "x-last-death-exchange": "back",
		"x-death": []any{
			amqpwire.Table{
				"queue": "work", "reason": "expired", "count": int64(2), "time": amqpwire.Timestamp(10),
				"exchange": "orders", "routing-keys": []any{"k1", "copy"}, "original-expiration": "500",
			},
			amqpwire.Table{
				"queue": "pause", "reason": "rejected", "count": int64(1), "time": amqpwire.Timestamp(20),
				"exchange": "retry", "routing-keys": []any{"k2"},
			},
		},
	}
	if !reflect.DeepEqual(got, want) {
		t.Fatalf("got  %v\nwant %v", got, want)
	}
}

func TestOnlyAnAutomaticCycleIsCut(t *testing.T) {
	var fresh *History
	automatic := fresh.After(Event{Queue: "a", Reason: Expired}).After(Event{Queue: "b", Reason: MaxLength})
	if !automatic.Cycles("a") || !automatic.Cycles("b") || automatic.Cycles("c") || fresh.Cycles("a") {
		t.Error("a cycle is missed, or seen where there is none")
	}
	if automatic.After(Event{Queue: "c", Reason: Rejected}).Cycles("a") {
		t.Error("a reject does not break the cycle")
	}
	if again := automatic.Redriven().After(Event{Queue: "a", Reason: Expired}); again.Cycles("b") || !again.Cycles("a") {
		t.Error("only deaths since a redrive should count")
	}
}
