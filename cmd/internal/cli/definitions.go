package cli

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"

	"github.com/spf13/cobra"
)

func definitionsCommand() *cobra.Command {
	cmd := local(spec{
		use: "definitions", short: "Export or import users, virtual hosts, policies, exchanges, queues and bindings",
		examples: []string{"warren definitions export definitions.json", "warren definitions import definitions.json"},
	}, func(c console, _ []string) error { return c.cmd.Help() })
	cmd.AddCommand(
		online(spec{
			use: "export [FILE]", short: "Write the definitions to a file or to standard output", vhost: true,
			long:     "The format is RabbitMQ's. It holds password hashes and no messages.",
			examples: []string{"warren definitions export definitions.json", "warren definitions export --vhost shop > shop.json"},
		}, exportDefinitions),
		online(spec{
			use: "import FILE", short: "Apply a file from Warren or RabbitMQ, whole or not at all", vhost: true,
			long:     "An import deletes nothing and can be repeated. The file - is standard input.",
			examples: []string{"warren definitions import definitions.json", "warren definitions import --vhost staging shop.json"},
		}, importDefinitions),
	)
	return cmd
}

func exportDefinitions(r *remote, args []string) error {
	var definitions json.RawMessage
	if err := r.do(http.MethodGet, r.scoped("definitions"), nil, &definitions); err != nil {
		return r.missingVHost(err)
	}
	if len(args) == 0 {
		return r.printJSON(definitions)
	}
	return r.writeFile(args[0], func(w io.Writer) error { return writeJSON(w, definitions) })
}

func importDefinitions(r *remote, args []string) error {
	file, err := r.readFile(args[0])
	if err != nil {
		return err
	}
	answer := struct {
		Warnings []string `json:"warnings"`
	}{[]string{}}
	if err := r.do(http.MethodPost, r.scoped("definitions"), file, &answer); err != nil {
		return fmt.Errorf("cannot import the definitions: %w", err)
	}
	if r.json {
		return r.printJSON(answer)
	}
	for _, warning := range answer.Warnings {
		r.note("Warning: %s", warning)
	}
	return r.say("Imported the definitions.")
}
