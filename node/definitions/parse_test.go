package definitions

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"
	"google.golang.org/protobuf/proto"

	"warren/amqpwire"
	"warren/node/apijson"
)

const sample = `{
  "vhosts": [{"name": "Bücher", "metadata": {"tags": ["a"]}}],
  "queues": [{"name": "退款", "vhost": "Bücher", "arguments": {"x-message-ttl": 9007199254740993}}]
}`

func TestAFileSavedOnWindowsReadsTheSame(t *testing.T) {
	want, err := Parse([]byte(sample), "")
	if err != nil || apijson.TableOf(want.Definitions.Queues[0].Arguments)["x-message-ttl"] != int64(9007199254740993) {
		t.Fatalf("got %v, %v", want, err)
	}
	crlf := strings.ReplaceAll(sample, "\n", "\r\n")
	wide, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(crlf)
	for _, saved := range []string{crlf, "\uFEFF" + crlf, wide} {
		if got, err := Parse([]byte(saved), ""); err != nil || !proto.Equal(got.Definitions, want.Definitions) {
			t.Errorf("%.10q: got %v, %v", saved, got, err)
		}
	}
	if _, err := Parse([]byte(strings.ReplaceAll(sample, "ü", "\xfc")), ""); !strings.Contains(fmt.Sprint(err), "UTF-8") {
		t.Errorf("a code page gave %v", err)
	}
}

func TestErrorsQuoteNoPassword(t *testing.T) {
	for _, user := range []string{`"password":12345`, `"password_hash":"12345"`, `"password":"12345","password_hash":"12345678"`} {
		_, err := Parse([]byte(`{"users":[{"name":"u",`+user+`}]}`), "")
		if text := fmt.Sprint(Explain(err)); !strings.Contains(text, "('u')") || strings.Contains(text, "12345") {
			t.Errorf("%s: got %s", user, text)
		}
	}
}

func TestListsThatAreNotReadAreReported(t *testing.T) {
	got, err := Parse([]byte(`{"queues":[],"exchange":[{}],"users":[{"name":"u"}],"vhosts":[],"explanation":"text"}`), "v")
	if err != nil || len(got.Warnings) != 2 || !strings.Contains(got.Warnings[0], "'exchange'") || !strings.Contains(got.Warnings[1], "'users'") {
		t.Errorf("got %v, %v", got, err)
	}
}

func TestArgumentsReadBackAsWritten(t *testing.T) {
	arguments := amqpwire.Table{"whole": 2.0, "small": int8(2), "list": []any{"a", nil, amqpwire.Table{"b": true}}}
	encoded, _ := json.Marshal(Queue{Arguments: apijson.Table(arguments)})
	var q Queue
	if err := apijson.Decode(encoded, &q); err != nil || !amqpwire.Equal(amqpwire.Table(q.Arguments), arguments) {
		t.Errorf("%s gave %v, %v", encoded, q.Arguments, err)
	}
}

func TestWriteAgreesWithTheTags(t *testing.T) {
	const awkward = "a\"\\\n<é\x7f"
	arguments := apijson.Table{awkward: awkward, "n": int16(-2), "f": 1.0, "raw": []byte{0xff}}
	queues := []*Queue{{awkward, "v", "quorum", true, false, arguments}, {Name: "q", Type: "classic", AutoDelete: true}}
	exchanges := []*Exchange{{Name: awkward, VHost: "v", Type: "topic", Internal: true, Arguments: arguments}}
	bindings := []*Binding{{"x", "v", awkward, ToQueue, "k", arguments}}
	file := File{Queues: slices.All(queues), Exchanges: slices.All(exchanges), Bindings: slices.All(bindings)}
	var written bytes.Buffer
	var got, want any
	tagged, _ := json.Marshal(struct {
		File
		Queues    []*Queue    `json:"queues"`
		Exchanges []*Exchange `json:"exchanges"`
		Bindings  []*Binding  `json:"bindings"`
	}{file, queues, exchanges, bindings})
	err := errors.Join(file.Write(&written), json.Unmarshal(written.Bytes(), &got), json.Unmarshal(tagged, &want))
	if err != nil || !reflect.DeepEqual(got, want) {
		t.Errorf("%v\n%s\n%s", err, &written, tagged)
	}
}

func FuzzParse(f *testing.F) {
	f.Add(sample)
	f.Add(`{"parameters":[{"component":"operator_policy","vhost":"v","value":{"definition":{"a":[1e3,{}]}}}],"bindings":[null]}`)
	f.Fuzz(func(t *testing.T, file string) {
		if got, err := Parse([]byte(file), "v"); err == nil {
			for _, q := range got.Definitions.Queues {
				if err := amqpwire.RawTable(q.Arguments).Validate(); err != nil {
					t.Errorf("took arguments that AMQP cannot carry: %v", err)
				}
			}
		}
	})
}
