package httpapi

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"mime"
	"net/http"

	"warren/cluster"
	"warren/fsm/refusal"
	"warren/node/definitions"
)

func (r *request) offerDownload(filename string) {
	r.writer.Header().Set("Content-Disposition", mime.FormatMediaType("attachment", map[string]string{"filename": filename}))
}

func exportDefinitions(r *request) (any, error) {
	file, err := r.Export(r.vhost())
	if err != nil {
		return nil, err
	}
	if filename := r.query.Get("download"); filename != "" {
		r.offerDownload(filename)
	}
	r.writer.Header().Set("Content-Type", "application/json")
	_ = file.Write(r.writer) // It fails only if the client has gone.
	return reply{}, nil
}

func importDefinitions(r *request) (any, error) {
	if !r.IsAdministrator() {
		return nil, refusal.Deny("Not administrator user") // Before reading a large body.
	}
	file, err := r.read(definitions.MaxSize, func(bytes int64) error { return r.ReserveAll(bytes * definitions.CostPerByte) })
	if err != nil {
		return nil, err
	}
	r.http.Body = io.NopCloser(bytes.NewReader(file))
	if form, notForm := r.http.MultipartReader(); notForm == nil {
		for file = nil; file == nil; {
			part, err := form.NextPart()
			if err == nil && part.FormName() == "file" {
				file, err = io.ReadAll(part)
			}
			if err != nil {
				return nil, refusal.Field("file", "cannot read the form's field 'file': %v", err)
			}
		}
	}
	warnings, err := r.Import(r.ctx(), r.vhost(), file)
	if len(warnings) == 0 {
		return done(err)
	}
	return map[string][]string{"warnings": warnings}, err
}

// backupWriter sends the headers with the first byte, so that an error before it gets a status.
type backupWriter struct {
	*request
	begun bool
}

func (b *backupWriter) Write(data []byte) (int, error) {
	if !b.begun {
		b.begun = true
		b.writer.Header().Set("Content-Type", "application/octet-stream")
		b.offerDownload("warren.backup")
	}
	return b.writer.Write(data)
}

func getBackup(r *request) (any, error) {
	w := &backupWriter{request: r}
	backup := r.Backup
	if r.flag("local") {
		backup = r.BackupLocal
	}
	err := backup(r.ctx(), w)
	if errors.Is(err, cluster.ErrNoMajority) {
		return nil, fmt.Errorf("%w, so it cannot tell whether it is up to date; "+
			"bring back a majority, or save what it has with 'warren backup --local' (in the API, ?local=true)", err)
	}
	if err != nil && w.begun {
		panic(http.ErrAbortHandler) // The only way left to tell the client that it is cut short.
	}
	return reply{}, err
}
