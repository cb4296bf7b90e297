package gossip

import (
	"log/slog"
	"slices"
	"testing"
	"time"

	"warren/cluster/internal/testnet"
)

func TestParseEndpoint(t *testing.T) {
	for addr, want := range map[string]string{
		"warren-0.warren":  "warren-0.warren:25672",
		"10.0.0.1:7000":    "10.0.0.1:7000",
		"::1":              "[::1]:25672",
		"[::1]":            "[::1]:25672",
		"[::1]:7000":       "[::1]:7000",
		"host:0":           "",
		"host:65535":       "",
		"amqp://host:7000": "",
	} {
		got, err := parseEndpoint(addr, 25672)
		if want == "" && err == nil || want != "" && got.String() != want {
			t.Errorf("%q gave %v, %v; want %q", addr, got, err, want)
		}
	}
}

func TestAdvertisedAddress(t *testing.T) {
	for want, cfg := range map[string]Config{
		"127.0.0.2:7000": {BindAddr: "127.0.0.2:7000"},
		"127.0.0.1:7001": {BindAddr: ":7001", Join: []string{"localhost", "127.0.0.3:7000"}},
		"127.0.0.1:7002": {BindAddr: "[::]:7002", Join: []string{"127.0.0.1"}},
		"localhost:7003": {BindAddr: "0.0.0.0:7003", AdvertiseAddr: "localhost"},
		"127.0.0.4:9000": {BindAddr: ":7004", AdvertiseAddr: "127.0.0.4:9000"},
	} {
		if a, err := workOutAddresses(t.Context(), cfg); err != nil || a.advertise.String() != want || !a.advertiseIP.IsLoopback() {
			t.Errorf("%+v gave %+v, %v; want %s", cfg, a, err, want)
		}
	}
}

func open(t *testing.T, id string, join ...string) *Directory {
	d, err := Open(t.Context(), Config{
		ID: id, BindAddr: testnet.FreePair(t), Join: join, Keys: [][]byte{make([]byte, 32)},
		Logger: slog.New(slog.DiscardHandler), Found: func(string) {},
	})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { d.Close() })
	d.Seek(t.Context(), nil)
	return d
}

func TestNodeOnANewAddressIsFoundBeforeItsOldOneIsGivenUp(t *testing.T) {
	a := open(t, "a")
	open(t, "b", a.Addr("a")) // It stays up, so memberlist never declares it dead.
	moved := open(t, "b", a.Addr("a"))
	for end := time.Now().Add(30 * time.Second); a.Addr("b") != moved.Addr("b"); time.Sleep(time.Millisecond) {
		if time.Now().After(end) {
			t.Fatalf("b is at %s, want %s", a.Addr("b"), moved.Addr("b"))
		}
	}
	if peers := a.Peers(); !slices.Equal(peers, []string{"b"}) {
		t.Errorf("the peers are %v", peers)
	}
}

func TestSeekCallsANodeWhereItWasLastSeen(t *testing.T) {
	a := open(t, "a")
	b := open(t, "b", a.Addr("a"))
	stranger := open(t, "c")
	b.update(stranger.list.LocalNode(), true)
	b.update(stranger.list.LocalNode(), false)
	if slices.Contains(b.Peers(), "c") {
		t.Fatal("a node that was given up on is still a peer")
	}
	if b.Seek(t.Context(), []string{"c"}); !slices.Contains(b.Peers(), "c") {
		t.Errorf("the peers are %v", b.Peers())
	}
}
