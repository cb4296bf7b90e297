package migrate

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"slices"

	"warren/cmd/internal/apiclient"
	"warren/node/definitions"
	"warren/proto/adminpb"
)

// An export is a definitions file by section, each as its broker wrote it.
type export map[string]json.RawMessage

// copyDefinitions returns those of the source that Warren takes.
func (m *migration) copyDefinitions(ctx context.Context) (*adminpb.Definitions, error) {
	var exported export
	if err := m.source.api.Do(ctx, http.MethodGet, apiclient.Path("definitions"), nil, &exported); err != nil {
		return nil, fmt.Errorf("exporting from %s: %w", m.source.api.URL(), err)
	}
	// Importing the user that logs in at the target could lock the rest of the run out.
	kept, err := exported.removeUser(m.target.api.User)
	if err != nil {
		return nil, err
	}
	file, err := json.Marshal(exported)
	if err != nil {
		return nil, err
	}
	parsed, err := definitions.Parse(file, "")
	if err != nil {
		return nil, definitions.Explain(err)
	}
	d := parsed.Definitions
	if m.skipDefinitions {
		return d, nil
	}

	if !m.dryRun {
		if err := m.target.api.Do(ctx, http.MethodPost, apiclient.Path("definitions"), file, nil); err != nil {
			return nil, fmt.Errorf("importing into %s: %w", m.target.api.URL(), err)
		}
	}
	m.say("%s %s, %s, %s, %s, %s and %s.", m.tense("Imported", "Would import"),
		counted(len(d.Vhosts), "virtual host"), counted(len(d.Users), "user"), counted(len(d.Policies), "policy"),
		counted(len(d.Exchanges), "exchange"), counted(len(d.Queues), "queue"), counted(len(d.Bindings), "binding"))
	if kept {
		m.say("Note: user '%s' keeps its password and tags at the target, since this command logs in as it", m.target.api.User)
	}
	for _, warning := range parsed.Warnings {
		m.say("Warning: %s", warning)
	}
	return d, nil
}

func (e export) removeUser(name string) (found bool, err error) {
	var users []json.RawMessage
	if err := json.Unmarshal(e["users"], &users); err != nil {
		return false, fmt.Errorf("reading the exported users: %w", err)
	}
	others := slices.DeleteFunc(slices.Clone(users), func(entry json.RawMessage) bool {
		var user struct{ Name string }
		return json.Unmarshal(entry, &user) == nil && user.Name == name
	})
	e["users"], err = json.Marshal(others)
	return len(others) < len(users), err
}
