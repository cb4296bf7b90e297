// Package display keeps what others have written, such as names and bodies, from acting on a
// terminal.
package display

import (
	"bytes"
	"encoding/json"
	"fmt"
	"strconv"
	"strings"
	"unicode/utf16"
	"unicode/utf8"
)

// Safe returns text on one line, with all that is not visible escaped as in Go.
func Safe(text string) string { return escape(text, "") }

// SafeLines is Safe, but keeps line feeds and tabs.
func SafeLines(text string) string { return escape(text, "\n\t") }

func escape(text, kept string) string {
	var safe strings.Builder
	for text != "" {
		r, size := utf8.DecodeRuneInString(text)
		if strings.ContainsRune(kept, r) || strconv.IsGraphic(r) && r != utf8.RuneError {
			safe.WriteRune(r)
		} else {
			safe.WriteString(strings.Trim(strconv.Quote(text[:size]), `"`))
		}
		text = text[size:]
	}
	return safe.String()
}

// JSON indents a document. It also escapes the controls that JSON allows in a string, such as the
// one-character CSI, which leaves every value as it was.
func JSON(document []byte) ([]byte, error) {
	var indented bytes.Buffer
	if err := json.Indent(&indented, bytes.TrimSpace(document), "", "  "); err != nil {
		return nil, err
	}
	safe := make([]byte, 0, indented.Len()+1)
	for _, r := range indented.String() {
		if r == '\n' || strconv.IsGraphic(r) {
			safe = utf8.AppendRune(safe, r)
			continue
		}
		for _, unit := range utf16.AppendRune(nil, r) {
			safe = fmt.Appendf(safe, `\u%04x`, unit)
		}
	}
	return append(safe, '\n'), nil
}
