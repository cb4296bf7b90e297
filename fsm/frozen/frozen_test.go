package frozen

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"math"
	"math/rand/v2"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"testing"
	"unicode"

	"warren/amqpwire"
)

// pin compares a digest of what two sets of functions write with that of the first release. The
// library's are held to it only in the release of Go that was frozen.
func pin[F any](t *testing.T, want string, ours, library F, write func(io.Writer, F)) {
	candidates := map[string]F{"ours": ours}
	if strings.HasPrefix(runtime.Version(), "go1.26") {
		candidates["the library's"] = library
	}
	for name, functions := range candidates {
		sum := sha256.New()
		if write(sum, functions); fmt.Sprintf("%.8x", sum.Sum(nil)) != want {
			t.Errorf("%s: the digest is %.8x", name, sum.Sum(nil))
		}
	}
}

// characters returns the planes that have more than ideographs, and some invalid bytes.
func characters() string {
	var text strings.Builder
	for r := range rune(unicode.MaxRune + 1) {
		if r < 0x20000 || r%97 == 0 {
			text.WriteRune(r)
		}
	}
	return text.String() + "\xff\xc3(\xed\xa0\x80"
}

func TestCases(t *testing.T) {
	type cases = []func(rune) rune
	pin(t, "6cf4853f973a8bff", cases{NextCase, ToLower}, cases{unicode.SimpleFold, unicode.ToLower}, func(w io.Writer, all cases) {
		for _, mapped := range all {
			fmt.Fprint(w, strings.Map(mapped, characters()))
		}
	})
}

func TestClasses(t *testing.T) {
	sum := sha256.New()
	for _, name := range slices.Concat(slices.Sorted(maps.Keys(classes)), slices.Sorted(maps.Keys(aliases))) {
		exact, known := Class(strings.ToUpper(name), false)
		folded, _ := Class(name+"_", true)
		fmt.Fprint(sum, name, known, exact, folded)
	}
	if got := fmt.Sprintf("%.8x", sum.Sum(nil)); got != "ff4194ea7265e963" {
		t.Errorf("the digest is %s", got)
	}
}

func TestSetAgainstAnArray(t *testing.T) {
	var set Set
	var model [40]bool
	random := rand.New(rand.NewPCG(1, 2))
	for step := range 2000 {
		first, flip := random.Int32N(32), random.IntN(4) > 0
		last := first + random.Int32N(6)
		if flip {
			set.Flip(first, last)
		} else {
			set.Add(first, last)
		}
		for r := first; r <= last; r++ {
			model[r] = !flip || !model[r]
		}
		var want Set
		for r, member := range model {
			if member != (len(want)%2 == 1) {
				want = append(want, rune(r))
			}
		}
		if !slices.Equal(set, want) || set.Has(first) != model[first] {
			t.Fatalf("step %d: got %v, want %v", step, set, want)
		}
	}
}

func TestQuotes(t *testing.T) {
	write := func(w io.Writer, quote func(string) string) { fmt.Fprint(w, quote(characters())) }
	pin(t, "33d95c7074d00ca6", Quote, strconv.Quote, write)
	pin(t, "bd294a82d6ff58aa", QuoteJSON, func(text string) string {
		quoted, _ := json.Marshal(text)
		return string(quoted)
	}, write)
}

var values = []any{
	nil, true, int8(-1), uint8(0), int16(-300), uint16(300), int32(-7), uint32(7), int64(math.MinInt64), "é\u0378\n", []byte{}, []byte{0, 200},
	amqpwire.Decimal{Scale: 2, Value: 314}, amqpwire.Timestamp(99), []any{}, amqpwire.Table{}, float32(0.1), float32(1 << 24), float32(math.MaxFloat32),
	2.0, 0.3, 1e-4, 1e-5, 123456.0, 1e6, 1234567.0, 1e20, 1e21, 1e23, 5e-324, math.MaxFloat64, math.Copysign(0, -1), math.Inf(1), math.Inf(-1), math.NaN(),
}

func writeValues(w io.Writer, format func(any) string) {
	for _, value := range values {
		fmt.Fprint(w, format(value)+format([]any{value, value})+format(amqpwire.Table{"b": value, "a\u0378": 1}))
	}
}

func TestLiterals(t *testing.T) {
	pin(t, "20da136fa282df8f", Literal, func(value any) string { return fmt.Sprintf("%#v", value) }, writeValues)
}

// Refusals show arguments in fmt's default format. That is documented, and so is not frozen.
func TestTheDefaultFormatHasNotChanged(t *testing.T) {
	format := func(value any) string { return fmt.Sprint(value) }
	pin(t, "a70943ed762bdde8", format, format, writeValues)
}
