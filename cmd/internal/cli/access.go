package cli

import (
	"encoding/json"
	"fmt"

	"github.com/spf13/cobra"

	"warren/cmd/internal/apiclient"
)

func vhost(name string) target { return global("virtual host", "vhosts", name) }

func vhostsCommand() *cobra.Command {
	var description, queueType string
	add := online(spec{
		use: "add NAME", short: "Add a virtual host, or change one",
		examples: []string{"warren vhosts add shop --default-queue-type quorum"},
	}, func(r *remote, args []string) error {
		body := object{}
		if r.cmd.Flags().Changed("description") {
			body["description"] = description
		}
		if queueType != "" {
			body["default_queue_type"] = queueType
		}
		return r.put("Saved", vhost(args[0]), body)
	})
	add.Flags().StringVar(&description, "description", "", "what it is for")
	add.Flags().StringVar(&queueType, "default-queue-type", "", "classic or quorum")
	remove := online(spec{
		use: "delete NAME", short: "Delete a virtual host with all its queues and messages", complete: "vhosts",
		examples: []string{"warren vhosts delete staging"},
	}, func(r *remote, args []string) error { return r.delete(vhost(args[0])) })
	return listing{
		spec:    spec{use: "vhosts", short: "List virtual hosts", examples: []string{"warren vhosts"}},
		columns: "name default_queue_type READY=messages_ready UNACKED=messages_unacknowledged description",
		matched: "name",
		path:    func(*remote) string { return apiclient.Path("vhosts") },
	}.command(add, remove)
}

func permissions(vhost, user string) target {
	description := fmt.Sprintf("permissions of user %q in virtual host %q", user, vhost)
	return target{apiclient.Path("permissions", vhost, user), description, "permissions"}
}

func permissionsCommand() *cobra.Command {
	set := online(spec{
		use: "set USER CONFIGURE WRITE READ", short: "Set what a user may do in a virtual host",
		long:  "Each permission is a regular expression for the names of queues and exchanges. '' allows none.",
		vhost: true, complete: "users", blankOK: true,
		examples: []string{"warren permissions set admin '.*' '.*' '.*'", `warren permissions set audit --vhost shop '' '' '^audit\.'`},
	}, func(r *remote, args []string) error {
		return r.put("Set the", permissions(r.vhost(), args[0]), object{"configure": args[1], "write": args[2], "read": args[3]})
	})
	remove := online(spec{
		use: "delete USER", short: "Shut a user out of a virtual host", vhost: true, complete: "users",
		examples: []string{"warren permissions delete audit --vhost shop"},
	}, func(r *remote, args []string) error { return r.delete(permissions(r.vhost(), args[0])) })
	return listing{
		spec:    spec{use: "permissions", short: "List permissions", vhost: true, examples: []string{"warren permissions --vhost shop"}},
		columns: "vhost user configure write read",
		matched: "user",
		path: func(r *remote) string {
			if r.givenVHost == "" {
				return apiclient.Path("permissions")
			}
			return apiclient.Path("vhosts", r.givenVHost, "permissions")
		},
	}.command(set, remove)
}

// policyKind is the flag that picks operator policies.
type policyKind struct{ operator bool }

func (k *policyKind) define(cmd *cobra.Command) {
	cmd.Flags().BoolVar(&k.operator, "operator", false, "act on operator policies, which cap what users set")
}

func (k *policyKind) resource() string {
	if k.operator {
		return "operator-policies"
	}
	return "policies"
}

func (k *policyKind) target(r *remote, name string) target {
	t := r.inVHost("policy", k.resource(), name)
	if k.operator {
		t.description, t.listing = "operator "+t.description, "policies --operator"
	}
	return t
}

func policiesCommand() *cobra.Command {
	kind := new(policyKind)
	remove := online(spec{
		use: "delete NAME", short: "Delete a policy", vhost: true, complete: "policies",
		examples: []string{"warren policies delete short-lived"},
	}, func(r *remote, args []string) error { return r.delete(kind.target(r, args[0])) })
	kind.define(remove)
	return listing{
		spec:    spec{use: "policies", short: "List policies", vhost: true, examples: []string{"warren policies", "warren policies --operator"}},
		columns: "vhost name pattern apply-to priority definition",
		matched: "name",
		path:    func(r *remote) string { return r.scoped(kind.resource()) },
		flags:   kind.define,
	}.command(setPolicyCommand(kind), remove)
}

func setPolicyCommand(kind *policyKind) *cobra.Command {
	var applyTo string
	var priority int
	cmd := online(spec{
		use: "set NAME PATTERN DEFINITION...", short: "Add or replace a policy", vhost: true, complete: "policies",
		long: "The definition is a JSON object, or KEY=VALUE pairs. It acts on existing queues at once.",
		examples: []string{
			`warren policies set short-lived '^tmp\.' message-ttl=60000 max-length=1000`,
			`warren policies set dead-letters '^jobs$' '{"dead-letter-exchange": "failed"}' --priority 1`,
		},
	}, func(r *remote, args []string) error {
		definition, err := policyDefinition(args[2:])
		if err != nil {
			return err
		}
		body := object{"pattern": args[1], "definition": definition, "priority": priority}
		if applyTo != "" {
			body["apply-to"] = applyTo
		}
		return r.put("Set", kind.target(r, args[0]), body)
	})
	cmd.Flags().StringVar(&applyTo, "apply-to", "", "queues, classic_queues, quorum_queues, exchanges or all (default all)")
	cmd.Flags().IntVar(&priority, "priority", 0, "of the policies that match, only the one with the highest applies")
	kind.define(cmd)
	return cmd
}

func policyDefinition(args []string) (any, error) {
	if len(args) == 1 && json.Valid([]byte(args[0])) {
		return json.RawMessage(args[0]), nil
	}
	definition := pairs{}
	for _, arg := range args {
		if definition.Set(arg) != nil {
			return nil, fmt.Errorf("%q is neither a JSON object nor KEY=VALUE", arg)
		}
	}
	return definition, nil
}
