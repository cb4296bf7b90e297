package amqpwire

import (
	"math"
	"reflect"
	"testing"
)

var everyType = Table{
	"bool": true, "int8": int8(-1), "uint8": uint8(255), "int16": int16(-2), "uint16": uint16(65535),
	"int32": int32(-3), "uint32": uint32(math.MaxUint32), "int64": int64(math.MinInt64),
	"float32": float32(1.5), "float64": -2.25, "decimal": Decimal{2, 314}, "string": "é", "bytes": []byte{0, 1},
	"array": []any{int8(1), "two", []any{}, Table{}}, "time": Timestamp(1 << 40), "table": Table{"in": nil}, "void": nil,
}

func TestEveryFieldTypeSurvivesEncoding(t *testing.T) {
	got, err := RawTable(AppendTable(nil, everyType)).Decode()
	if err != nil || !reflect.DeepEqual(got, everyType) {
		t.Fatalf("got %#v, %v", got, err)
	}
}

func TestTablesAreSortedAndUseRabbitMQsTags(t *testing.T) {
	got := AppendTable(nil, Table{"c": []byte{9}, "b": 1, "a": int16(-2)})
	if want := unhex(t, "0161 73 fffe 0162 6c 0000000000000001 0163 78 00000001 09"); string(got) != string(want) {
		t.Errorf("got %x, want %x", got, want)
	}
}

func TestFirstFieldOfANameCounts(t *testing.T) {
	raw := RawTable(unhex(t, "0161 4c 0000000100000000 0161 62 02"))
	table, err := raw.Decode()
	v, _ := raw.Get("a")
	if n, _ := v.Int(); err != nil || n != 1<<32 || table["a"] != n {
		t.Errorf("Get gave %d and Decode %v, %v", n, table, err)
	}
}

func TestMalformedTablesAreRefused(t *testing.T) {
	for _, s := range []string{"05 61", "0161", "0161 3f", "0161 49 0000", "0161 53 ffffffff", "0161 41 00000001 3f", "0161 46 00000001 01"} {
		_, err := RawTable(unhex(t, s)).Decode()
		wantCode(t, err, FrameError)
	}
}

func TestNestingIsLimited(t *testing.T) {
	table := Table{}
	for range MaxTableDepth - 1 {
		table = Table{"t": table}
	}
	if err := RawTable(AppendTable(nil, table)).Validate(); err != nil {
		t.Fatal(err)
	}
	wantCode(t, RawTable(AppendTable(nil, Table{"t": table})).Validate(), FrameError)
}

func TestWithKeepsTheBytesOfOtherFields(t *testing.T) {
	raw := RawTable(unhex(t, "017a 4c 0000000000000001 0162 56 0163 56 0164 74 07"))
	got := raw.With(Table{"b": int8(5)}, "c")
	if want := unhex(t, "017a 4c 0000000000000001 0164 74 07 0162 62 05"); string(got) != string(want) {
		t.Errorf("got %x, want %x", got, want)
	}
}

func TestEqualIgnoresOnlyWidth(t *testing.T) {
	for _, c := range []struct {
		a, b any
		want bool
	}{
		{int8(5), uint32(5), true},
		{int8(-1), uint8(255), false},
		{int32(1), 1.0, false},
		{float32(0.5), 0.5, true},
		{math.NaN(), math.NaN(), true},
		{"a", []byte("a"), false},
		{Timestamp(1), 1, false},
		{nil, Table{}, false},
		{Table(nil), Table{}, true},
		{Table{"a": []any{int16(1)}}, map[string]any{"a": []any{1}}, true},
		{Table{"a": nil}, Table{"b": nil}, false},
		{everyType, RawTable(AppendTable(nil, everyType)), true},
	} {
		if Equal(c.a, c.b) != c.want || Equal(c.b, c.a) != c.want {
			t.Errorf("Equal(%#v, %#v): want %v", c.a, c.b, c.want)
		}
	}
}

var everyProperty = Properties{
	Flags: 0xFFFC, ContentType: []byte("a"), ContentEncoding: []byte("b"), Headers: RawTable("\x01hV"),
	DeliveryMode: Persistent, Priority: 9, CorrelationID: []byte("c"), ReplyTo: []byte("d"), Expiration: []byte("e"),
	MessageID: []byte("f"), Timestamp: 7, Type: []byte("g"), UserID: []byte("h"), AppID: []byte("i"), ClusterID: []byte("j"),
}

func TestPropertyBytesFollowTheSpecification(t *testing.T) {
	raw := unhex(t, "fffc 0161 0162 00000003 016856 02 09 0163 0164 0165 0166 0000000000000007 0167 0168 0169 016a")
	if got := everyProperty.Append(nil); string(got) != string(raw) {
		t.Errorf("encoded as %x", got)
	}
	if got, err := ParseProperties(raw); err != nil || !reflect.DeepEqual(got, everyProperty) {
		t.Errorf("parsed as %+v, %v", got, err)
	}
	for n := range raw {
		_, err := ParseProperties(raw[:n])
		wantCode(t, err, FrameError)
	}

	some := everyProperty
	some.Flags = HasDeliveryMode | HasExpiration
	if got := some.Append(nil); string(got) != string(unhex(t, "1100 02 0165")) || PeekPropertyFlags(got) != some.Flags {
		t.Errorf("two properties encoded as %x", got)
	}
}

func TestReadingPropertiesAllocatesNothing(t *testing.T) {
	p := everyProperty
	p.Headers = AppendTable(nil, everyType)
	raw := p.Append(nil)
	allocations := testing.AllocsPerRun(10, func() {
		got, err := ParseProperties(raw)
		v, _ := got.Headers.Get("string")
		if text, _ := v.Bytes(); err != nil || got.Headers.Validate() != nil || string(text) != "é" {
			t.Fatal("the header was not found")
		}
	})
	if allocations != 0 {
		t.Errorf("allocated %v times", allocations)
	}
}

func FuzzTable(f *testing.F) {
	f.Add(AppendTable(nil, everyType))
	f.Add(unhex(f, "0161 53 ffffffff"))
	f.Fuzz(func(t *testing.T, b []byte) {
		raw := RawTable(b)
		copied := raw.With(nil)
		table, err := raw.Decode()
		if err != nil {
			return
		}
		if string(copied) != string(raw) || !Equal(table, RawTable(AppendTable(nil, table))) {
			t.Fatalf("%x changed on the way", b)
		}
	})
}

func FuzzProperties(f *testing.F) {
	f.Add(everyProperty.Append(nil))
	f.Add([]byte{0, 0})
	f.Fuzz(func(t *testing.T, raw []byte) {
		if p, err := ParseProperties(raw); err == nil && string(p.Append(nil)) != string(raw) {
			t.Fatalf("%x came back as %x", raw, p.Append(nil))
		}
	})
}

func BenchmarkParseProperties(b *testing.B) {
	raw := (&Properties{Flags: HasDeliveryMode, DeliveryMode: Persistent}).Append(nil)
	for b.Loop() {
		if _, err := ParseProperties(raw); err != nil {
			b.Fatal(err)
		}
	}
}
