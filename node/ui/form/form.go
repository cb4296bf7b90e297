// Package form describes HTML forms as data, and reads what was typed into them.
package form

import (
	"errors"
	"io"
	"net/http"
	"slices"
	"strconv"
	"strings"

	"github.com/dustin/go-humanize"

	"warren/fsm/refusal"
)

// Kind is the control that a field is shown as.
type Kind string

// The kinds.
const (
	Text     Kind = ""
	Password Kind = "password"
	Select   Kind = "select"
	Checkbox Kind = "checkbox"
	Lines    Kind = "lines"
	File     Kind = "file"
)

// Checked is the value of a checkbox that is ticked.
const Checked = "true"

// Field is one input. Its name is the one that refusals know it by.
type Field struct {
	Name, Label string
	Kind        Kind
	Code        string // What programs call it, if the user should know.
	Unit, Help  string
	Required    bool
	Options     []string // The choices of a Select, or suggestions for Text.
	Blank       string   // What an empty value means.

	Value string // Of a File, its content.
	Error string
}

// Tick returns a checkbox.
func Tick(name, label, help string, checked bool) *Field {
	f := &Field{Name: name, Label: label, Help: help, Kind: Checkbox}
	if checked {
		f.Value = Checked
	}
	return f
}

// On reports whether a checkbox is ticked.
func (f *Field) On() bool { return f.Value == Checked }

// Int returns the whole number in a field, or blank if it is empty.
func (f *Field) Int(blank int64) (int64, error) {
	text := strings.TrimSpace(f.Value)
	if text == "" {
		return blank, nil
	}
	n, err := strconv.ParseInt(text, 10, 64)
	if err != nil {
		return 0, refusal.Field(f.Name, "enter a whole number, without units or separators")
	}
	return n, nil
}

// Section is a group of fields. One with a title can be folded away.
type Section struct {
	Title  string
	Fields []*Field
}

// InUse reports whether the section holds anything that should be seen.
func (s Section) InUse() bool {
	return slices.ContainsFunc(s.Fields, func(f *Field) bool { return f.Value != "" || f.Error != "" })
}

// Form is a list of sections.
type Form struct {
	Sections []Section
	Error    string // One that is no single field's.
}

func (f *Form) fields() (all []*Field) {
	for _, s := range f.Sections {
		all = append(all, s.Fields...)
	}
	return all
}

// HasFile reports whether the form uploads a file.
func (f *Form) HasFile() bool {
	return slices.ContainsFunc(f.fields(), func(field *Field) bool { return field.Kind == File })
}

// Blame shows an error beside the field of a name or, if there is none, above the form.
func (f *Form) Blame(name, text string) {
	for _, field := range f.fields() {
		if field.Name == name {
			field.Error = text
			return
		}
	}
	f.Error = text
}

// Read fills the fields from a submission of at most limit bytes. Its errors are refusals.
func (f *Form) Read(w http.ResponseWriter, r *http.Request, limit int64) error {
	r.Body = http.MaxBytesReader(w, r.Body, limit)
	err := f.fill(r, limit)
	if _, tooLarge := errors.AsType[*http.MaxBytesError](err); tooLarge {
		return refusal.Field("", "this form takes at most %s", humanize.IBytes(uint64(limit)))
	} else if err != nil {
		return refusal.Field("", "the form could not be read: %v", err)
	}
	for _, field := range f.fields() {
		if field.Required && field.Value == "" {
			return refusal.Field(field.Name, "this must not be empty")
		}
	}
	return nil
}

func (f *Form) fill(r *http.Request, limit int64) (err error) {
	if f.HasFile() {
		err = r.ParseMultipartForm(limit)
	} else {
		err = r.ParseForm()
	}
	if err != nil {
		return err
	}
	for _, field := range f.fields() {
		field.Value = r.PostForm.Get(field.Name)
		switch field.Kind {
		case Lines:
			field.Value = strings.ReplaceAll(field.Value, "\r\n", "\n") // Browsers send each line break as CRLF.
		case File:
			if field.Value, err = upload(r, field.Name); err != nil {
				return err
			}
		}
	}
	return nil
}

func upload(r *http.Request, name string) (string, error) {
	file, _, err := r.FormFile(name)
	if errors.Is(err, http.ErrMissingFile) {
		return "", nil
	} else if err != nil {
		return "", err
	}
	defer file.Close()
	var content strings.Builder
	_, err = io.Copy(&content, file)
	return content.String(), err
}
