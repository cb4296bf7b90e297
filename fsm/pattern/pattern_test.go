package pattern

import (
	"errors"
	"fmt"
	"regexp"
	"strings"
	"testing"
	"unicode/utf8"
)

func TestMatch(t *testing.T) {
	for _, c := range []struct{ pattern, matches, misses string }{
		{`^(?!amq\.).*`, "orders amqp x.amq. ", "amq.gen amq."},
		{`\bab(?<!é.ab)`, "ab é-.ab xab-ab", "xab é-ab"},
		{`orders`, "orders my.orders.eu", "order Orders"},
		{`^(?=.*\.eu$)(?!.*test)`, "a.eu", "a.us test.eu a.eu.x"},
		{`(?<!\.dead)$`, "jobs dead", "jobs.dead"},
		{`(?<=^ab|x)c`, "abc yxc", "aabc c"},
		{`^(?:(?!tmp).)*$`, "abc tm", "atmpb tmp"},
		{`^(?!(?!a)|ab)`, "a ac", "b ab"},
		{`a(?=b(?<!aab))`, "ab", "aab ac"},
		{`(?i)^(?!AMQ)(?<name>é+)\b?$`, "Éé", "e"},
		{`^(?!\bx\b)\w{2,3}(?=-)`, "ab- abc-", "a- abcd-"},
		{`^[(?!]+\(?=(?#note)\Z`, "?!(= (=", "a="},
		{`^(?<warren_look_ahead_not>a)b`, "ab", "b"},
		{`^\Q(?!\E$`, "(?!", "x"},
		{`^[]a[:digit:](?=]$`, "] 7 =", "b"},
	} {
		p, err := Compile(c.pattern)
		if err != nil {
			t.Errorf("%s: %v", c.pattern, err)
			continue
		}
		for want, names := range map[bool]string{true: c.matches, false: c.misses} {
			for name := range strings.SplitSeq(names, " ") {
				if p.Match(name) != want {
					t.Errorf("%s on %q: want %v", c.pattern, name, want)
				}
			}
		}
	}
}

func TestRefusals(t *testing.T) {
	for source, reason := range map[string]string{
		`(a)\1`: "backreferences",
		"(?i)" + strings.Repeat("[B-\U0001e942]", 2000): "Unicode classes",
		strings.Repeat(`[B-\x{1e942}]\pL`, 17):          "Unicode classes",
		`(?>a)`:                                         "atomic",
		`a++`:                                           "possessive",
		`*`:                                             `write ".*"`,
		`(?x) a`:                                        "(?x)",
		`[]-+]`:                                         "invalid character class range",
		`(?#a`:                                          "not a valid pattern",
		`[\d`:                                           "missing closing ]",
		strings.Repeat("(?:.?){1000}", 4) + "!":         "slow",
		`(?=` + strings.Repeat(".*", 4000) + `)`:        "slow",
		`(?!a`:                                          "missing closing )",
		strings.Repeat("a", maxSize+1):                  "too large",
		strings.Repeat("[ab]{1000}c", 20):               "too large",
		strings.Repeat("(?=[ab]{1000})", 100):           "too large",
	} {
		if _, err := Compile(source); err == nil || !strings.Contains(err.Error(), reason) {
			t.Errorf("%.20s: got %v, want %q", source, err, reason)
		}
	}
}

func TestFiltersMustBeQuickButMayBeLong(t *testing.T) {
	list := func(count int) string {
		names := make([]string, count)
		for i := range names {
			names[i] = fmt.Sprintf("%c%d.orders-%x", 'a'+i%26, i, i*7919)
		}
		return strings.Join(names, "|")
	}
	for source, quick := range map[string]bool{
		`^(` + list(500) + `)$`:     true,
		`^(?!(` + list(200) + `)$)`: true,
		`^(` + strings.Repeat(`новые-заказы|`, 50) + `[а-я]\pL)`: true,
		`(?i)` + list(30):                           true,
		`^[a-z]{1,64}\.[a-z]{1,64}$`:                true,
		`[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}`: true,
		`(.?){200}!`:                                false,
		`^(.*a){100}!`:                              false,
		`(?<=(.?){200}!)`:                           false,
		list(300):                                   false,
	} {
		if _, err := CompileFilter(source); quick && err != nil || !quick && !errors.Is(err, errTooSlow) {
			t.Errorf("%.40s: got %v, want it taken: %v", source, err, quick)
		}
		if _, err := Compile(source); err != nil {
			t.Errorf("%.40s as a permission: %v", source, err)
		}
	}
}

func TestWhatIsLeftOpenIsReadOnce(t *testing.T) {
	for _, opening := range []string{`[\d`, `(?#\d`} {
		if tokens := token.FindAllString(strings.Repeat(opening, 3), -1); len(tokens) != 1 {
			t.Errorf("got %q", tokens)
		}
	}
}

// These would take a backtracking engine longer than any test timeout.
func TestNoPatternHangs(t *testing.T) {
	for _, source := range []string{`^(a+)+$`, `^(?=(a|aa)+$)`, `^((?=a*)a*)*$`, strings.Repeat("(?=.*", 40) + "b" + strings.Repeat(")", 40)} {
		p, err := Compile(source)
		if err != nil || p.Match(strings.Repeat("a", 254)+"!") {
			t.Errorf("%s: matched, or %v", source, err)
		}
	}
}

// FuzzLookarounds uses that a pattern matches somewhere exactly if it does inside a lookaround.
func FuzzLookarounds(f *testing.F) {
	f.Add(`^a.*\.(eu|us)$`, "ab.eu")
	f.Add(`(?i)\bé+\B|[^x]{2}$`, "Éé x")
	f.Add(`(?m)^(a|ab)*$`, "x\nabab")
	f.Fuzz(func(t *testing.T, source, name string) {
		_, _ = Compile(source)
		reference, err := regexp.Compile(source)
		if err != nil || strings.Contains(source, `\Q`) || !utf8.ValidString(name) {
			return
		}
		for _, look := range []string{"(?:", "(?=", "(?<="} {
			if p, err := Compile(look + source + ")"); err == nil && p.Match(name) != reference.MatchString(name) {
				t.Errorf("%s%s) on %q disagrees with package regexp", look, source, name)
			}
		}
	})
}

func TestRestoreAppliesNoLimit(t *testing.T) {
	const slow = `(.?){200}!`
	if _, err := CompileFilter(slow); err == nil || !Restore(slow).Match("a!") || !Restore(strings.Repeat("a?", maxSize)).Match("") {
		t.Errorf("a stored pattern does not match, or %v", err)
	}
	if broken := Restore("("); broken.Match("(") || broken.Match("") {
		t.Error("a pattern that does not parse matches")
	}
}

// Later versions of Unicode make U+1C89 a letter, give U+019B a capital and add the script Garay.
func TestUnicodeIsThatOfTheFirstRelease(t *testing.T) {
	if Restore(`\pL`).Match("\u1c89") || Restore("(?i)\u019b").Match("\ua7dc") || !Restore(`(?i)k`).Match("\u212a") {
		t.Error("a class or a case has changed")
	}
	const want = `"\\p{Garay}\u1c89" is not a valid pattern: invalid character class range`
	if _, err := Compile(`\p{Garay}` + "\u1c89"); err == nil || err.Error() != want {
		t.Errorf("got %v", err)
	}
}
