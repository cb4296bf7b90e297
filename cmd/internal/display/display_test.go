package display

import (
	"encoding/json"
	"testing"
)

func TestSafeEscapesOnlyWhatIsNotVisible(t *testing.T) {
	for text, want := range map[string]string{
		`plain "quoted" a\b`: `plain "quoted" a\b`,
		"żółć 队列 🐇 \ufffd":   "żółć 队列 🐇 \ufffd",
		"\x1b[2J\a":          `\x1b[2J\a`,
		"a\r\nb\tc":          `a\r\nb\tc`,
		"\u009b31m\x7f":      `\u009b31m\x7f`,
		"\x9b\xff":           `\x9b\xff`,
		"abc\u202efed":       `abc\u202efed`,
	} {
		if got := Safe(text); got != want {
			t.Errorf("Safe(%q) = %q, want %q", text, got, want)
		}
	}
	if got, want := SafeLines("a\r\n\tb"), "a\\r\n\tb"; got != want {
		t.Errorf("SafeLines gave %q, want %q", got, want)
	}
}

func TestJSONEscapesControlsAndKeepsValues(t *testing.T) {
	const value = "é\u009b\x7f\U000e0001"
	safe, err := JSON([]byte(`["` + value + `"]`))
	if want := "[\n  \"é\\u009b\\u007f\\udb40\\udc01\"\n]\n"; err != nil || string(safe) != want {
		t.Fatalf("got %q, %v; want %q", safe, err, want)
	}
	var decoded []string
	if err := json.Unmarshal(safe, &decoded); err != nil || decoded[0] != value {
		t.Errorf("it reads back as %q, %v", decoded, err)
	}
}
