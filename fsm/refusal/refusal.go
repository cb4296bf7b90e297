// Package refusal says why an operator's request was turned down, in terms that an API can
// map to a status and a form can show beside a field.
package refusal

import (
	"errors"
	"fmt"
)

// Kind is the class of a refusal.
type Kind int

// The kinds.
const (
	Invalid     Kind = iota // The request is malformed, or conflicts with what exists.
	NotFound                // Its subject does not exist.
	Forbidden               // The user lacks a tag or a permission.
	Protected               // Its subject is protected from deletion.
	OutOfMemory             // The cluster has no room for it now.
)

// Error is a refusal. Its text is safe to show to the user who asked.
type Error struct {
	Kind  Kind
	Field string // The input at fault, by its name in the HTTP API, if a single one is.
	Entry string // Which entry of a set of definitions, such as "queue 'q' in vhost '/'".
	Text  string
}

func (e *Error) Error() string { return e.Text }

// Field refuses an invalid input.
func Field(field, format string, args ...any) error {
	return &Error{Field: field, Text: fmt.Sprintf(format, args...)}
}

// Missing refuses a request about something that does not exist.
func Missing(format string, args ...any) error {
	return &Error{Kind: NotFound, Text: fmt.Sprintf(format, args...)}
}

// Deny refuses a user who lacks a tag or a permission.
func Deny(format string, args ...any) error {
	return &Error{Kind: Forbidden, Text: fmt.Sprintf(format, args...)}
}

// Shortage returns err as a refusal for lack of memory.
func Shortage(err error) error { return &Error{Kind: OutOfMemory, Text: err.Error()} }

// In returns err, which must not be nil, as the refusal of one entry among many.
func In(err error, format string, args ...any) error {
	refused := Error{Text: err.Error()}
	if cause, ok := errors.AsType[*Error](err); ok {
		refused = *cause
	}
	refused.Entry = fmt.Sprintf(format, args...)
	return &refused
}

// Is reports whether err is a refusal of a kind.
func Is(err error, kind Kind) bool {
	refused, ok := errors.AsType[*Error](err)
	return ok && refused.Kind == kind
}
