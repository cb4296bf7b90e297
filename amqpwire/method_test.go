package amqpwire

import (
	"encoding/hex"
	"errors"
	"reflect"
	"strings"
	"testing"
	"unicode/utf8"
)

func unhex(tb testing.TB, s string) []byte {
	tb.Helper()
	b, err := hex.DecodeString(strings.ReplaceAll(s, " ", ""))
	if err != nil {
		tb.Fatal(err)
	}
	return b
}

func wantCode(t *testing.T, err error, code Code) {
	t.Helper()
	if e, ok := errors.AsType[*Error](err); !ok || e.Code != code {
		t.Fatalf("got error %v, want %s", err, code)
	}
}

// filledMethods returns every method, with a different value in each field.
func filledMethods() []Method {
	var all []Method
	for id := range methodNames {
		m := newMethod(id)
		for field, v := range reflect.ValueOf(m).Elem().Fields() {
			switch i := field.Index[0]; v.Kind() {
			case reflect.String:
				v.SetString(field.Name)
			case reflect.Bool:
				v.SetBool(i%2 == 0)
			case reflect.Map:
				v.Set(reflect.ValueOf(Table{field.Name: int32(i)}))
			default:
				v.SetUint(uint64(100 + i))
			}
		}
		all = append(all, m)
	}
	return all
}

func TestEveryMethodSurvivesEncoding(t *testing.T) {
	for _, m := range filledMethods() {
		t.Run(m.ID().String(), func(t *testing.T) {
			payload := AppendMethod(nil, m)
			got, err := ParseMethod(payload)
			if err != nil || !reflect.DeepEqual(got, m) {
				t.Fatalf("got %+v, %v; want %+v", got, err, m)
			}
			for n := range payload {
				_, err = ParseMethod(payload[:n])
				wantCode(t, err, FrameError)
			}
			_, err = ParseMethod(append(payload, 0))
			wantCode(t, err, FrameError)
		})
	}
}

func TestMethodBytesFollowTheSpecification(t *testing.T) {
	for want, m := range map[string]Method{
		"0032 000a 0000 0171 12 00000004 016b 7401":  &QueueDeclare{Queue: "q", Durable: true, NoWait: true, Arguments: Table{"k": true}},
		"003c 0028 0000 0178 026b31 01":              &BasicPublish{Exchange: "x", RoutingKey: "k1", Mandatory: true},
		"003c 003c 0163 0000000000000102 01 00 0171": &BasicDeliver{ConsumerTag: "c", DeliveryTag: 258, Redelivered: true, RoutingKey: "q"},
		"003c 0078 0000000000000007 02":              &BasicNack{DeliveryTag: 7, Requeue: true},
		"0014 0028 0194 016e 0032 000a":              &ChannelClose{ReplyCode: NotFound, ReplyText: "n", ClassID: 50, MethodID: 10},
		"000a 0028 012f 00 00":                       &ConnectionOpen{VirtualHost: "/"},
		"0028 0033":                                  &ExchangeUnbindOk{},
	} {
		if got := AppendMethod(nil, m); string(got) != string(unhex(t, want)) {
			t.Errorf("%s is %x, want %s", m.ID(), got, want)
		}
	}
}

func TestUnknownAndUnexpectedMethodsAreRefused(t *testing.T) {
	_, err := ParseMethod(unhex(t, "003c 0029"))
	wantCode(t, err, CommandInvalid)
	wantCode(t, DecodeMethod(AppendMethod(nil, &BasicAck{}), &BasicReject{}), CommandInvalid)
}

func TestLongReplyTextIsCutBetweenCharacters(t *testing.T) {
	for padding := range utf8.UTFMax {
		text := strings.Repeat("a", padding) + strings.Repeat("🐇", 100)
		var got ChannelClose
		if err := DecodeMethod(AppendMethod(nil, &ChannelClose{ReplyText: text, ClassID: 50}), &got); err != nil {
			t.Fatal(err)
		}
		if !utf8.ValidString(got.ReplyText) || !strings.HasPrefix(text, got.ReplyText) || len(got.ReplyText) < 252 {
			t.Errorf("padding %d: cut to %q", padding, got.ReplyText)
		}
	}
}

func TestHotMethodsAllocateNothing(t *testing.T) {
	for _, m := range []Method{
		&BasicPublish{Exchange: "events", RoutingKey: "orders.new"},
		&BasicDeliver{ConsumerTag: "worker", Exchange: "events", RoutingKey: "orders.new"},
		&BasicAck{}, &BasicNack{}, &BasicReject{},
	} {
		buffer, into := make([]byte, 0, 100), newMethod(m.ID())
		if n := testing.AllocsPerRun(10, func() { _ = DecodeMethod(AppendMethod(buffer, m), into) }); n != 0 {
			t.Errorf("%s allocates %v times", m.ID(), n)
		}
	}
}

func TestErrorsReadAsRabbitMQWritesThem(t *testing.T) {
	if got := Errorf(NotFound, "no queue '%s'", "q").Error(); got != "NOT_FOUND - no queue 'q'" {
		t.Error(got)
	}
	for code, want := range map[Code]bool{ConnectionForced: true, InvalidPath: true, FrameError: true, NotAllowed: true, AccessRefused: false, PreconditionFailed: false} {
		if code.ClosesConnection() != want {
			t.Errorf("%s closes the connection: want %v", code, want)
		}
	}
}

func FuzzParseMethod(f *testing.F) {
	for _, m := range filledMethods() {
		f.Add(AppendMethod(nil, m))
	}
	f.Fuzz(func(t *testing.T, payload []byte) {
		m, err := ParseMethod(payload)
		if err != nil {
			return
		}
		canonical := AppendMethod(nil, m)
		again, err := ParseMethod(canonical)
		if err != nil || string(AppendMethod(nil, again)) != string(canonical) {
			t.Fatalf("%+v came back as %+v, %v", m, again, err)
		}
	})
}

func BenchmarkDecodePublish(b *testing.B) {
	payload := AppendMethod(nil, &BasicPublish{Exchange: "events", RoutingKey: "orders.new"})
	var m BasicPublish
	for b.Loop() {
		if err := DecodeMethod(payload, &m); err != nil {
			b.Fatal(err)
		}
	}
}

func BenchmarkAppendDelivery(b *testing.B) {
	m := &BasicDeliver{ConsumerTag: "worker", Exchange: "events", RoutingKey: "orders.new"}
	body := make([]byte, 100)
	var out []byte
	for b.Loop() {
		out = AppendContent(AppendMethodFrame(out[:0], 1, m), 1, 131072, nil, body)
	}
}
