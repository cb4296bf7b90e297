package ui

import (
	"strings"
	"testing"
	"time"

	"warren/amqpwire"
	"warren/fsm/policy"
	"warren/node/apijson"
	"warren/node/manage"
)

func TestCookieHoldsOnlyAsSealed(t *testing.T) {
	now, key, hash := time.Unix(1000, 0), []byte("key"), []byte("hash")
	s := session{"a.b 订单", 2000}
	cookie := s.seal(key, hash)
	if !genuine(cookie, key, hash, now) || claimOf(cookie) != s {
		t.Fatalf("%q does not stand for %v", cookie, s)
	}
	signature := cookie[strings.LastIndex(cookie, "."):]
	for why, accepted := range map[string]bool{
		"after it expired":         genuine(cookie, key, hash, time.Unix(2000, 0)),
		"with another key":         genuine(cookie, []byte("other"), hash, now),
		"with another password":    genuine(cookie, key, []byte("other"), now),
		"with a later expiry":      genuine(strings.Replace(cookie, ".2000.", ".3000.", 1), key, hash, now),
		"for another user":         genuine("6775657374.2000"+signature, key, hash, now),
		"without its signature":    genuine(strings.TrimSuffix(cookie, signature), key, hash, now),
		"before there was any key": genuine(s.seal(nil, hash), nil, hash, now),
	} {
		if accepted {
			t.Errorf("the cookie was accepted %s", why)
		}
	}
}

func TestBadCookiesAreRationed(t *testing.T) {
	s, now := new(server), time.Unix(1000, 0)
	if !s.mayDoubt(now) || s.mayDoubt(now.Add(doubtInterval/2)) || !s.mayDoubt(now.Add(doubtInterval)) {
		t.Error("want one catching up in each interval")
	}
}

func TestBodyFormats(t *testing.T) {
	deep := strings.Repeat("[", 5000) + strings.Repeat("]", 5000)
	for _, c := range []struct {
		body, asked string
		want        shownBody
	}{
		{`{"a":1e999}`, "Auto", shownBody{"JSON", "{\n  \"a\": 1e999\n}", ""}},
		{`{"a":1}`, "Text", shownBody{"Text", `{"a":1}`, ""}},
		{"订单\n", "Auto", shownBody{"Text", "订单\n", ""}},
		{"a\xff", "Text", shownBody{"Text", "a\uFFFD", ""}},
		{"\x00", "Auto", shownBody{"Hex", "00000000  00" + strings.Repeat(" ", 48) + "|.|\n", ""}},
		{deep, "JSON", shownBody{"Text", deep, "This is not JSON, or is too large to format. "}},
		{strings.Repeat("a", 1<<20), "Auto", shownBody{"Text", strings.Repeat("a", maxTextShown), "Only the first 32 KiB are shown."}},
	} {
		if got := showBody([]byte(c.body), c.asked); got != c.want {
			t.Errorf("%.20q as %s: got %.80q, want %.80q", c.body, c.asked, got, c.want)
		}
	}
}

func TestMalformedDeathsStayHeaders(t *testing.T) {
	for _, header := range []any{"text", []any{int64(1)}, []any{amqpwire.Table{"queue": nil}}} {
		m := describeMessage(manage.Message{Properties: apijson.Table{"headers": amqpwire.Table{"x-death": header}}}, nil, "Auto")
		if len(m.Deaths) != 0 || len(m.Headers) != 1 {
			t.Errorf("%v gave the deaths %v and the headers %v", header, m.Deaths, m.Headers)
		}
	}
}

func TestFormsOfferEveryPolicyKey(t *testing.T) {
	if offered, keys := policySettings(false), policy.Keys(false); len(offered) != len(keys) {
		t.Errorf("the form offers %d of the keys %v", len(offered), keys)
	}
}

func TestFigures(t *testing.T) {
	for _, c := range [][2]string{
		{rate(0.26), "0.3"}, {rate(2), "2"}, {rate(9.97), "10"}, {rate(12345.6), "12,346"},
		{plural(0, "queue"), "0 queues"}, {plural(uint64(1), "queue"), "1 queue"}, {plural(1200, "queue"), "1,200 queues"},
		{duration(-time.Second), "0 s"}, {duration(119 * time.Second), "119 s"}, {duration(50 * time.Hour), "2 days"},
		{clip("订单", 4), "订…"},
	} {
		if c[0] != c[1] {
			t.Errorf("got %q, want %q", c[0], c[1])
		}
	}
}
