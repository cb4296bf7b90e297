// Package syntax is Go's regexp/syntax, frozen. Each release of Go may take more patterns, word
// an error otherwise or compile to other instructions, and all three reach the machine's results.
package syntax
