package form

import (
	"reflect"
	"strings"
	"testing"

	"warren/amqpwire"
	"warren/fsm/refusal"
	"warren/node/apijson"
)

func TestTableSurvivesEditing(t *testing.T) {
	want := apijson.Table{
		"number": int64(42), "float": 2.0, "flag": true, "text": "a = <b>", "digits": "42", "empty": "",
		"spaced": " a ", "lines": "a\nb", "list": []any{int64(1), "a"}, "table": amqpwire.Table{"a": nil},
	}
	f := TableField("arguments", "")
	f.SetTable(want)
	if got, err := f.Table(); err != nil || !reflect.DeepEqual(got, want) {
		t.Errorf("%s was read as %#v, %v", f.Value, got, err)
	}
}

func TestTableNamesTheBadLine(t *testing.T) {
	for _, line := range []string{"word", "= 1", "a = 2", "b = 1e999", strings.Repeat("n", 256) + " = 1"} {
		_, err := (&Field{Value: "a = 1\r\n\r\n" + line}).Table()
		if !refusal.Is(err, refusal.Invalid) || !strings.Contains(err.Error(), "line 3") {
			t.Errorf("%.20q: got %v", line, err)
		}
	}
}
