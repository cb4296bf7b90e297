// Package pattern matches names against the regular expressions of permissions and policies.
//
// It takes the syntax of package regexp plus PCRE's four lookarounds. Matching costs at most
// the size of the pattern times the length of the name, so it needs no timeout, which would
// let replicas disagree. What only a backtracking engine can do is refused, and so is a pattern
// that some name could make slow.
package pattern

import (
	"errors"
	"fmt"
	"regexp"
	"regexp/syntax"
	"strings"
)

// maxSize bounds both a pattern's text and its instructions once repeats are spelled out.
const maxSize = 16 << 10

var (
	errTooLarge = fmt.Errorf("the pattern is too large: the limit is %d characters, counting repeats", maxSize)
	errTooSlow  = errors.New("the pattern could be slow to match: anchor it, as in ^(a|b)$, or use fewer counted repeats")
)

// Pattern is a compiled expression. It is safe for concurrent use.
type Pattern struct {
	plain   *regexp.Regexp // Set if there is no lookaround.
	program *program
	size    int
}

// Memory is the cost of the pattern.
func (p *Pattern) Memory() int64 { return 512 + 128*int64(p.size) }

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
	translated := translate(source)
	tree, err := syntax.Parse(translated, syntax.Perl)
	if err != nil {
		return nil, explain(source, err)
	}
	instructions := size(tree)
	if instructions > maxSize {
		return nil, errTooLarge
	}
	program, err := compile(tree, false)
	if err != nil {
		return nil, err
	}
	if instructions > steps/4 && program.effort() > steps*longestName { // Most are too small to need the check.
		return nil, errTooSlow
	}
	if !strings.Contains(translated, groupPrefix) {
		plain, err := regexp.Compile(translated)
		return &Pattern{plain: plain, size: instructions}, err
	}
	return &Pattern{program: program, size: instructions}, nil
}

// Match reports whether the pattern matches anywhere in name.
func (p *Pattern) Match(name string) bool {
	if p.plain != nil {
		return p.plain.MatchString(name)
	}
	for _, found := range p.program.scan([]rune(name)) {
		if found {
			return true
		}
	}
	return false
}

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
	text := fmt.Sprintf("%q is not a valid pattern: %s", source, cause.Code)
	switch cause.Code {
	case syntax.ErrInvalidEscape, syntax.ErrInvalidPerlOp, syntax.ErrInvalidRepeatOp:
		text += fmt.Sprintf(" %q (backreferences, recursion, atomic groups, possessive repeats and (?x) are not supported)", cause.Expr)
	case syntax.ErrMissingRepeatArgument:
		text += ` (to match any text, write ".*")`
	}
	return errors.New(text)
}

// A lookaround passes through the standard parser as a group with one of these names.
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
