package ui

import (
	"errors"

	"warren/fsm/refusal"
	"warren/node/definitions"
	"warren/node/ui/form"
)

func importDefinitions(r *request) (*dialog, error) {
	_, err := r.actor.Users()
	scope := func(name, label string) *form.Field {
		return &form.Field{Name: name, Label: label, Kind: form.Select, Options: r.actor.VHostNames(), Blank: "The whole cluster"}
	}
	file := &form.Field{Name: "file", Label: "Definitions file", Kind: form.File, Required: true}
	into := scope("into", "Import into")
	d := &dialog{
		page: r.adminPage("definitions", "Definitions", nil), Submit: "Import", Aside: scope("vhost", "Export from"),
		Intro:   "Takes an export of Warren or RabbitMQ, and applies all of it or nothing. Users and policies of the same name are replaced.",
		maxSize: definitions.MaxSize,
	}
	d.ask(file, into).act = func() (notice, string, error) {
		warnings, err := r.actor.Import(r.Context(), into.Value, []byte(file.Value))
		if refused, ok := errors.AsType[*refusal.Error](err); ok {
			err = refusal.Field(file.Name, "nothing was imported: %v", refused)
		}
		if len(warnings) > 0 {
			return notice{Text: "Imported the definitions, with these exceptions:", Warning: true, Details: warnings}, "", err
		}
		return done("Imported the definitions."), "", err
	}
	return d, err
}

func exportDefinitions(r *request) error {
	r.service.CatchUp(r.Context())
	file, err := r.actor.Export(r.query.Get("vhost"))
	if err != nil {
		return err
	}
	r.download("warren-definitions.json", file.Write)
	return nil
}
