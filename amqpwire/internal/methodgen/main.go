// Methodgen writes amqpwire's method types and their codecs from methods.txt, into the
// working directory.
package main

import (
	"bytes"
	_ "embed"
	"fmt"
	"go/format"
	"log"
	"os"
	"strings"
	"text/template"
)

var (
	//go:embed methods.txt
	methodTable string
	//go:embed methods.tmpl
	methodTemplates string
)

// A wireType says how a field is held, written and read. In encode and decode, $ is the field.
type wireType struct{ goType, zero, encode, decode string }

var wireTypes = map[string]wireType{
	"bit":      {goType: "bool", zero: "false"},
	"octet":    {"uint8", "0", "append(b, $)", "d.octet()"},
	"short":    {"uint16", "0", "be.AppendUint16(b, $)", "d.short()"},
	"code":     {"Code", "0", "be.AppendUint16(b, uint16($))", "Code(d.short())"},
	"long":     {"uint32", "0", "be.AppendUint32(b, $)", "d.long()"},
	"longlong": {"uint64", "0", "be.AppendUint64(b, $)", "d.longlong()"},
	"shortstr": {"string", `""`, "appendShortString(b, $)", "reuse($, d.shortBytes())"},
	"longstr":  {"string", `""`, "appendLongString(b, $)", "reuse($, d.longBytes())"},
	"table":    {"Table", "nil", "appendSizedTable(b, $)", "d.table()"},
}

// A method is one line of the table, with the Go statements that it expands to.
type method struct {
	Class, Number, Name, Type string
	Fields, Encode, Decode    []string

	bitsUsed int // Of the octet that the previous field, if it was a bit, went into.
}

func main() {
	if err := generate(); err != nil {
		log.Fatal(err)
	}
}

func generate() error {
	var all []*method
	byClass := map[string][]*method{}
	for line := range strings.Lines(methodTable) {
		words := strings.Fields(line)
		if len(words) == 0 || words[0] == "#" {
			continue
		}
		m, err := parseMethod(words)
		if err != nil {
			return err
		}
		class, _, _ := strings.Cut(m.Name, ".")
		all, byClass[class] = append(all, m), append(byClass[class], m)
	}
	for class, methods := range byClass {
		if err := render("class", class+"_gen.go", methods); err != nil {
			return err
		}
	}
	return render("index", "method_gen.go", all)
}

func parseMethod(words []string) (*method, error) {
	m := &method{Class: words[0], Number: words[1], Name: words[2]}
	for _, part := range strings.FieldsFunc(m.Name, func(r rune) bool { return r == '.' || r == '-' }) {
		m.Type += strings.ToUpper(part[:1]) + part[1:]
	}
	for _, field := range words[3:] {
		name, typeName, _ := strings.Cut(field, ":")
		t, ok := wireTypes[typeName]
		if !ok {
			return nil, fmt.Errorf("%s: field %s has an unknown type", m.Name, field)
		}
		m.addField(name, t)
	}
	return m, nil
}

func (m *method) addField(name string, t wireType) {
	source, target := t.zero, "_"
	if name != "_" {
		source, target = "m."+name, "m."+name
		m.Fields = append(m.Fields, name+" "+t.goType)
	}
	if t.goType == "bool" {
		m.addBit(source, target)
		return
	}
	m.bitsUsed = 0
	m.Encode = append(m.Encode, "b = "+strings.ReplaceAll(t.encode, "$", source))
	m.Decode = append(m.Decode, target+" = "+strings.ReplaceAll(t.decode, "$", source))
}

// addBit packs neighbouring bits into one octet. No method has two runs of bits, or over eight.
func (m *method) addBit(source, target string) {
	if m.bitsUsed == 0 {
		m.Encode = append(m.Encode, "b = append(b, 0)")
		m.Decode = append(m.Decode, "bits := d.octet()")
	}
	m.Encode = append(m.Encode, fmt.Sprintf("b[len(b)-1] |= bit(%s) << %d", source, m.bitsUsed))
	m.Decode = append(m.Decode, fmt.Sprintf("%s = bits&(1<<%d) != 0", target, m.bitsUsed))
	m.bitsUsed++
}

func render(name, path string, methods []*method) error {
	var out bytes.Buffer
	if err := template.Must(template.New("").Parse(methodTemplates)).ExecuteTemplate(&out, name, methods); err != nil {
		return err
	}
	source, err := format.Source(out.Bytes())
	if err != nil {
		return fmt.Errorf("%s: %w", path, err)
	}
	return os.WriteFile(path, source, 0o600)
}
