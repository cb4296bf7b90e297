package migrate

import (
	"testing"

	"warren/cmd/internal/amqpclient"
)

func TestNoAckPassesAnUnconfirmedMessage(t *testing.T) {
	w := newTransfer("q").confirmed
	for _, step := range []struct {
		tag      uint64
		multiple bool
		want     uint64
	}{{2, false, 0}, {1, false, 2}, {4, false, 2}, {7, false, 2}, {5, true, 5}, {3, true, 5}, {6, false, 7}} {
		if got := w.add(step.tag, step.multiple); got != step.want {
			t.Fatalf("after %+v: %d", step, got)
		}
	}
	if len(w.early) != 0 {
		t.Errorf("still holds %v", w.early)
	}
}

func TestAnAMQPURLLeadsToTheAPIAndToAnyVirtualHost(t *testing.T) {
	b, err := newBroker([]string{"amqps://ann:p%40ss@rabbit/ignored"}, "")
	if err != nil || b.api.URL() != "https://rabbit:15671" || b.api.User != "ann" || b.api.Password != "p@ss" {
		t.Fatalf("got %+v, %v", b, err)
	}
	for _, vhost := range []string{"/", "a/b", "/a", "50% ?#+", "żółć"} {
		if uri, err := amqpclient.ParseURL(b.amqpURL(vhost)); err != nil || uri.Vhost != vhost || uri.Password != "p@ss" {
			t.Errorf("%q became %q, %v", vhost, uri.Vhost, err)
		}
	}
}
