package main

import (
	"bytes"
	"fmt"
	"maps"
	"slices"
	"unicode"
)

func unicodeTables() *bytes.Buffer {
	out := bytes.NewBufferString("package frozen\n\nimport \"unicode\"\n")
	fmt.Fprintf(out, "\n// The tables of Unicode %s, as package unicode names them.\nvar (\n", unicode.Version)
	writeTables(out, "Categories", unicode.Categories)
	writeTables(out, "Scripts", unicode.Scripts)
	writeTables(out, "FoldCategory", unicode.FoldCategory)
	writeTables(out, "FoldScript", unicode.FoldScript)
	fmt.Fprintf(out, "CategoryAliases = %#v\n)\n", unicode.CategoryAliases)
	writeMapping(out, "folds", unicode.SimpleFold)
	writeMapping(out, "lowers", unicode.ToLower)
	return out
}

func writeTables(out *bytes.Buffer, name string, tables map[string]*unicode.RangeTable) {
	fmt.Fprintf(out, "%s = map[string]*unicode.RangeTable{\n", name)
	for _, key := range slices.Sorted(maps.Keys(tables)) {
		fmt.Fprintf(out, "%q: table([][3]uint32{", key)
		for _, r := range tables[key].R16 {
			fmt.Fprintf(out, "{%#x, %#x, %d},", r.Lo, r.Hi, r.Stride)
		}
		for _, r := range tables[key].R32 {
			fmt.Fprintf(out, "{%#x, %#x, %d},", r.Lo, r.Hi, r.Stride)
		}
		out.WriteString("}),\n")
	}
	out.WriteString("}\n")
}

func writeMapping(out *bytes.Buffer, name string, mapped func(rune) rune) {
	const perLine = 32
	fmt.Fprintf(out, "\nvar %s = mapping{", name)
	count := 0
	for r := range rune(unicode.MaxRune + 1) {
		if to := mapped(r); to != r {
			if count++; count%perLine == 1 {
				out.WriteByte('\n')
			}
			fmt.Fprintf(out, "{%#x, %#x},", r, to)
		}
	}
	out.WriteString("\n}\n")
}
