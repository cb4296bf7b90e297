// Package pattern matches names against the regular expressions of permissions and policies.
//
// It takes the syntax of package regexp plus PCRE's four lookarounds. Matching costs at most
// the size of the pattern times the length of the name, so it needs no timeout, which would
// let replicas disagree. What only a backtracking engine can do is refused, and so is a pattern
// that some name could make slow.
//
// Replicas must agree whatever Go built them. So the parser is not the toolchain's but a module,
// whose version go.mod pins, and Unicode's tables are those of package frozen.
package pattern

import (
	"errors"
	"fmt"
	"regexp"
	"strings"

	"github.com/grafana/regexp/syntax"

	"warren/fsm/footprint"
	"warren/fsm/frozen"
)

// maxSize bounds both a pattern's text and its instructions once repeats are spelled out.
const maxSize = 16 << 10

var (
	errTooLarge = fmt.Errorf("the pattern is too large: the limit is %d characters, counting repeats", maxSize)
	errTooSlow  = errors.New("the pattern could be slow to match: anchor it, as in ^(a|b)$, or use fewer counted repeats")
)

// Pattern is a compiled expression. It is safe for concurrent use, and caches nothing.
type Pattern struct {
	source   string
	program  *program
	anchored bool   // A match can begin only where the name does.
	prefix   string // Every match begins with it.
	memory   int64
}

// Compile parses a pattern that is matched against one name at a time.
func Compile(source string) (*Pattern, error) { return compileWithin(source, 4096) }

// CompileFilter parses a pattern that is matched against all queues in one go, and so must be
// quicker.
func CompileFilter(source string) (*Pattern, error) { return compileWithin(source, 128) }

// compileWithin refuses a pattern that may take more steps for each character of a long name.
func compileWithin(source string, steps int) (*Pattern, error) {
	if len(source) > maxSize {
		return nil, errTooLarge
	}
	if countWideClasses(source) > maxWideClasses {
		return nil, fmt.Errorf("the pattern is too large: the limit is %d Unicode classes and ranges", maxWideClasses)
	}
	tree, err := parse(source)
	if err != nil {
		return nil, explain(source, err)
	}
	instructions := size(tree)
	if instructions > maxSize {
		return nil, errTooLarge
	}
	program := compile(tree, false)
	// Most are too small to need the check.
	if limit := steps * longestName; instructions > steps/4 && program.effort(limit) > limit {
		return nil, errTooSlow
	}
	return newPattern(source, tree, program), nil
}

// Restore compiles a pattern that was accepted before, whatever the limits are now. Should it not
// even parse, it matches nothing, and so grants nothing.
func Restore(source string) *Pattern {
	tree, err := parse(source)
	if err != nil {
		tree = &syntax.Regexp{Op: syntax.OpNoMatch}
	}
	return newPattern(source, tree, compile(tree, false))
}

func parse(source string) (*syntax.Regexp, error) {
	tree, err := syntax.Parse(spellOut(translate(source)), syntax.Perl)
	if err == nil && len(newlyCased) > 0 {
		tradeBack(tree)
	}
	return tree, err
}

func newPattern(source string, tree *syntax.Regexp, compiled *program) *Pattern {
	if len(compiled.looks) > 0 && !strings.Contains(translate(source), groupPrefix) {
		unname(tree)
		compiled = compile(tree, false)
	}
	p := &Pattern{source: source, program: compiled}
	p.program.pack()
	p.anchored = p.program.StartCond()&syntax.EmptyBeginText != 0
	p.prefix = p.program.literalPrefix()
	const patternMemory = 64
	p.memory = patternMemory + footprint.Strings(p.prefix) + p.program.memory()
	return p
}

// unname keeps a group that has a lookaround's name by chance from being taken for one.
func unname(re *syntax.Regexp) {
	re.Name = ""
	for _, sub := range re.Sub {
		unname(sub)
	}
}

// Source returns the text that was compiled.
func (p *Pattern) Source() string { return p.source }

// Memory is the cost of the pattern, without its source.
func (p *Pattern) Memory() int64 { return p.memory }

// size estimates how many instructions a tree compiles to.
func size(re *syntax.Regexp) int {
	n := 1
	if re.Op == syntax.OpLiteral {
		n = len(re.Rune)
	}
	for _, sub := range re.Sub {
		n += size(sub)
	}
	if re.Op == syntax.OpRepeat {
		n *= max(re.Min, re.Max, 1)
	}
	return n
}

func explain(source string, err error) error {
	var cause *syntax.Error
	if !errors.As(err, &cause) {
		return err
	}
	text := fmt.Sprintf("%s is not a valid pattern: %s", frozen.Quote(source), cause.Code)
	switch cause.Code {
	case syntax.ErrInvalidEscape, syntax.ErrInvalidPerlOp, syntax.ErrInvalidRepeatOp:
		text += fmt.Sprintf(" %s (backreferences, recursion, atomic groups, possessive repeats and (?x) are not supported)", frozen.Quote(cause.Expr))
	case syntax.ErrMissingRepeatArgument:
		text += ` (to match any text, write ".*")`
	}
	return errors.New(text)
}

// A lookaround passes through the parser as a group with one of these names.
const (
	groupPrefix = "(?P<" + namePrefix
	namePrefix  = "warren_look_"
)

// token finds what translate must replace, and the quotations, escapes and classes inside
// which the same characters mean something else. One that is left open takes the rest, or each
// would be searched to the end in vain.
var token = regexp.MustCompile(`(?s)\\Q.*?(?:\\E|$)|\\.|\[\^?\]?(?:\[:\^?\w+:\]|\\.|[^\]])*\]?|\(\?<?[=!]|\(\?#[^)]*\)?`)

var translations = map[string]string{
	"(?=":  groupPrefix + "ahead>",
	"(?!":  groupPrefix + "ahead_not>",
	"(?<=": groupPrefix + "behind>",
	"(?<!": groupPrefix + "behind_not>",
	`\Z`:   `(?:\n?\z)`,
	`\h`:   `[\t\p{Zs}]`,
}

// translate rewrites PCRE into the syntax of package regexp.
func translate(source string) string {
	if !strings.Contains(source, "(?") && !strings.Contains(source, `\Z`) && !strings.Contains(source, `\h`) {
		return source
	}
	return token.ReplaceAllStringFunc(source, func(t string) string {
		if replacement, ok := translations[t]; ok {
			return replacement
		}
		if strings.HasPrefix(t, "(?#") && strings.HasSuffix(t, ")") {
			return ""
		}
		return t
	})
}
