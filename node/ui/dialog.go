package ui

import (
	"errors"
	"net/http"

	"warren/fsm/refusal"
	"warren/node/ui/form"
)

// maxFormSize bounds a submission, unless its dialog sets another bound.
const maxFormSize = 4 << 20

// dialog is a page with one form, which is shown by GET and carried out by POST.
type dialog struct {
	*page
	form.Form
	Intro   string // Kept current, since it may count what is about to be destroyed.
	Submit  string
	Danger  bool
	Cancel  string // Where to go instead.
	Aside   any    // For a template of the dialog's own.
	maxSize int64

	// act returns what to tell the user, and where. With no address the dialog stays open.
	act func() (n notice, next string, err error)
}

// newDialog returns a dialog that is reached from, and can be left for, its parent.
func newDialog(section string, parent link, title, submit string, fields ...*form.Field) *dialog {
	d := &dialog{page: &page{Section: section, Title: title, Parent: parent}, Submit: submit, Cancel: parent.URL}
	return d.ask(fields...)
}

// confirmation returns a dialog that asks before something is destroyed.
func confirmation(section string, parent link, title, submit, consequence string) *dialog {
	d := newDialog(section, parent, title, submit)
	d.Intro, d.Danger = consequence, true
	return d
}

func (d *dialog) ask(fields ...*form.Field) *dialog {
	if len(fields) > 0 {
		d.Sections = append(d.Sections, form.Section{Fields: fields})
	}
	return d
}

func (d *dialog) render(r *request, status int) {
	if d.Data = d; d.template == "" {
		d.template = "dialog"
	}
	r.render(status, d.page)
}

func showDialog(build func(*request) (*dialog, error)) func(*request) error {
	return func(r *request) error {
		d, err := build(r)
		if err == nil {
			d.render(r, http.StatusOK)
		}
		return err
	}
}

func submitDialog(build func(*request) (*dialog, error)) func(*request) error {
	return func(r *request) error {
		r.service.CatchUp(r.Context()) // The form may have come from a node that is ahead of this one.
		d, err := build(r)
		if err != nil {
			return err
		}
		switch n, next, err := d.submit(r); {
		case err != nil:
			d.blame(err)
			d.render(r, statusOf(err))
		case next == "":
			r.notice = n
			d.render(r, http.StatusOK)
		default:
			r.leaveNotice(n)
			r.redirect(next)
		}
		return nil
	}
}

func (d *dialog) submit(r *request) (n notice, next string, err error) {
	limit := max(d.maxSize, maxFormSize)
	size := min(r.ContentLength, limit)
	if size < 0 {
		size, limit = maxFormSize, maxFormSize // Browsers always say how much they send.
	}
	const copies = 4 // As it came, parsed, in its field, and as it is put to use.
	if err := r.actor.ReserveAll(size * copies); err != nil {
		return notice{}, "", err
	}
	if err := d.Read(r.w, r.Request, limit); err != nil {
		return notice{}, "", err
	}
	return d.act()
}

func (d *dialog) blame(err error) {
	var field string
	if refused, ok := errors.AsType[*refusal.Error](err); ok {
		field = refused.Field
	}
	d.Blame(field, explain(err))
}

// about pins a refusal that names no field on the one that it must be about.
func about(field string, err error) error {
	if refused, ok := errors.AsType[*refusal.Error](err); ok && refused.Field == "" {
		return &refusal.Error{Kind: refused.Kind, Field: field, Text: refused.Text}
	}
	return err
}

// vhostField offers the user's virtual hosts, starting from the one in the address.
func (r *request) vhostField() *form.Field {
	return &form.Field{
		Name: "vhost", Label: "Virtual host", Kind: form.Select, Required: true,
		Options: r.actor.VHostNames(), Value: r.query.Get("vhost"),
	}
}

func nameField(help string) *form.Field {
	return &form.Field{Name: "name", Label: "Name", Required: true, Help: help}
}

func errTaken(kind, name string) error {
	return refusal.Field("name", "there is already a %s named %s", kind, quote(name))
}
