package cli

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"
	"golang.org/x/term"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"warren/cmd/internal/display"
)

// standardStream stands for standard input or output in place of a file's name.
const standardStream = "-"

// console is a command's input and output.
type console struct{ cmd *cobra.Command }

func (c console) say(format string, args ...any) error {
	_, err := fmt.Fprintln(c.cmd.OutOrStdout(), display.Safe(fmt.Sprintf(format, args...)))
	return err
}

// note writes to standard error, which keeps it out of a script's data.
func (c console) note(format string, args ...any) {
	fmt.Fprintln(c.cmd.ErrOrStderr(), display.Safe(fmt.Sprintf(format, args...)))
}

func (c console) printJSON(value any) error { return writeJSON(c.cmd.OutOrStdout(), value) }

func writeJSON(w io.Writer, value any) error {
	document, err := marshal(value)
	if err == nil {
		document, err = display.JSON(document)
	}
	if err == nil {
		_, err = w.Write(document)
	}
	return err
}

// marshal leaves alone the characters that matter only in HTML, which patterns are full of.
func marshal(value any) ([]byte, error) {
	var document strings.Builder
	encoder := json.NewEncoder(&document)
	encoder.SetEscapeHTML(false)
	err := encoder.Encode(value)
	return []byte(strings.TrimSpace(document.String())), err
}

func isTerminal(stream any) bool {
	file, ok := stream.(*os.File)
	return ok && term.IsTerminal(int(file.Fd()))
}

func (c console) interactive() bool { return isTerminal(c.cmd.InOrStdin()) }

// await gives up on a read when the user interrupts, which a read of a terminal does not notice.
func (c console) await(read func() ([]byte, error)) ([]byte, error) {
	var data []byte
	done := make(chan error, 1)
	go func() {
		var err error
		data, err = read()
		done <- err
	}()
	select {
	case err := <-done:
		return data, err
	case <-c.cmd.Context().Done():
		return nil, context.Cause(c.cmd.Context())
	}
}

func (c console) promptHidden(label string) (string, error) {
	terminal := int(os.Stdin.Fd())
	state, err := term.GetState(terminal)
	if err != nil {
		return "", err
	}
	defer func() { _ = term.Restore(terminal, state) }() // An interrupted read leaves the echo off.
	defer c.note("")
	fmt.Fprint(c.cmd.ErrOrStderr(), display.Safe(label), ": ")
	typed, err := c.await(func() ([]byte, error) { return term.ReadPassword(terminal) })
	return string(typed), err
}

// confirm gives a warning, and returns nil if the user agrees now or did so with --yes.
func (c console) confirm(agreed bool, warning string) error {
	fmt.Fprintln(c.cmd.ErrOrStderr(), display.SafeLines(warning))
	if agreed {
		return nil
	}
	if !c.interactive() {
		return errors.New("nothing was changed; add --yes to go ahead")
	}
	fmt.Fprint(c.cmd.ErrOrStderr(), "Type yes to go ahead: ")
	typed, err := c.await(func() ([]byte, error) { return bufio.NewReader(c.cmd.InOrStdin()).ReadBytes('\n') })
	if err != nil || strings.TrimSpace(string(typed)) != "yes" {
		return errors.New("nothing was changed")
	}
	return nil
}

func (c console) open(name string) (io.ReadCloser, error) {
	if name == standardStream {
		return io.NopCloser(c.cmd.InOrStdin()), nil
	}
	return os.Open(name)
}

func (c console) readFile(name string) ([]byte, error) {
	file, err := c.open(name)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return c.await(func() ([]byte, error) { return io.ReadAll(file) })
}

// readPassword drops what an editor adds to a file: a byte order mark and the end of the line.
func (c console) readPassword(name string) (string, error) {
	saved, err := c.readFile(name)
	if err != nil {
		return "", err
	}
	text, _, err := transform.Bytes(unicode.BOMOverride(transform.Nop), saved)
	password := strings.TrimRight(string(text), "\r\n")
	if err == nil && password == "" {
		err = errors.New("the password in the file or on standard input is empty")
	}
	return password, err
}

// writeFile puts a file in place only once it is whole and on disk, so that a failure leaves an
// older one as it was. Only its owner can read it: backups and definitions hold password hashes.
func (c console) writeFile(name string, write func(io.Writer) error) error {
	if name == standardStream {
		return write(c.cmd.OutOrStdout())
	}
	if info, err := os.Lstat(name); err == nil && !info.Mode().IsRegular() {
		return fmt.Errorf("%s is not a regular file; name a file, or - for standard output", name)
	}
	partial, err := os.CreateTemp(filepath.Dir(name), filepath.Base(name)+".partial-")
	if err != nil {
		return err
	}
	defer os.Remove(partial.Name())
	if err := errors.Join(write(partial), partial.Sync(), partial.Close()); err != nil {
		return err
	}
	return os.Rename(partial.Name(), name)
}
