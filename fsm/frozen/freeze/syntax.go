package main

import (
	"bytes"
	"regexp"
)

var (
	// unused finds the declarations that print an expression or list its groups.
	unused = regexp.MustCompile(`(?m)^(//.*\n)*(func (\([ipr].*?\) )?|var |type )` +
		`(String|instOpNames|bw|dumpProg|u32|dumpInst|printFlags|addSpan|calcFlags|writeRegexp|escape|MaxCap|[cC]apNames)\b` +
		`(.*\{\n(?s:.*?)\n\}| uint8\n\nconst \((?s:.*?)\n\))\n|^const meta .*\n|^//go:generate.*\n`)
	// tables finds what package unicode changes with each version of the standard.
	tables  = regexp.MustCompile(`\bunicode\.(Categories|CategoryAliases|Cn|FoldCategory|FoldScript|Scripts|SimpleFold)\b`)
	imports = regexp.MustCompile(`(?s)import (\(.*?\)|"\w+")\n`)
	header  = regexp.MustCompile(`(?m)^// Code generated .*\n`)
	comment = regexp.MustCompile(`//.*`)
)

// syntaxFile returns a file of regexp/syntax that reads the frozen tables.
func syntaxFile(source []byte) *bytes.Buffer {
	source = header.ReplaceAll(unused.ReplaceAll(source, nil), nil)
	source = tables.ReplaceAll(source, []byte("frozen.$1"))
	code, needed := comment.ReplaceAll(source, nil), ""
	for _, path := range []string{"slices", "sort", "strings", "sync", "unicode", "unicode/utf8", "warren/fsm/frozen"} {
		if name := regexp.MustCompile(`\w+$`).FindString(path); bytes.Contains(code, []byte(name+".")) {
			needed += `"` + path + "\"\n"
		}
	}
	if needed != "" {
		needed = "import (\n" + needed + ")\n"
	}
	return bytes.NewBuffer(imports.ReplaceAll(source, []byte(needed)))
}
