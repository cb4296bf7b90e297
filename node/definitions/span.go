package definitions

import (
	"bytes"
	"unicode/utf8"

	"warren/node/apijson"
)

// Span is a JSON value where it lies in its document. Unlike a json.RawMessage it is no copy.
type Span []byte

// UnmarshalJSON implements json.Unmarshaler.
func (s *Span) UnmarshalJSON(value []byte) error {
	*s = value
	return nil
}

// Decode is apijson.Decode, without copying a document that is plain UTF-8.
func Decode(document []byte, into any) error {
	if utf8.Valid(document) && !bytes.HasPrefix(document, []byte("\uFEFF")) {
		return apijson.Unmarshal(document, into)
	}
	return apijson.Decode(document, into)
}

// CostPerByte is the least memory that importing takes for each byte of a file, the file included.
const CostPerByte = 2

// Cost returns about how much memory it takes to import a file.
func Cost(file []byte) int64 {
	const perObject, perValue = 96, 16
	return int64(CostPerByte*len(file) + perObject*bytes.Count(file, []byte("{")) + perValue*bytes.Count(file, []byte(",")))
}
