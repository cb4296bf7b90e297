package cli

import (
	"bytes"
	"encoding/json"
	"fmt"
	"net/http"
	"net/url"
	"reflect"
	"slices"

	"github.com/spf13/cobra"

	"warren/cmd/internal/apiclient"
)

func (r *remote) queue(name string) target    { return r.inVHost("queue", "queues", name) }
func (r *remote) exchange(name string) target { return r.inVHost("exchange", "exchanges", name) }

func queuesCommand() *cobra.Command {
	return listing{
		spec: spec{use: "queues", short: "List queues", vhost: true, examples: []string{
			"warren queues", "warren queues --vhost shop --match '^amq\\.parked\\.'", "warren queues --columns name,messages --json",
		}},
		columns: "vhost name type READY=messages_ready UNACKED=messages_unacknowledged consumers " +
			"IN/S=message_stats.publish_details.rate OUT/S=message_stats.deliver_get_details.rate policy",
		rare:    "DEAD-LETTERS=messages_dlx",
		matched: "name",
		path:    func(r *remote) string { return r.scoped("queues") },
	}.command(showQueueCommand(), declareQueueCommand(), deleteQueueCommand())
}

func showQueueCommand() *cobra.Command {
	return online(spec{
		use: "show NAME", short: "Show all that is known of a queue", vhost: true, complete: "queues",
		examples: []string{"warren queues show jobs"},
	}, func(r *remote, args []string) error {
		queue := r.queue(args[0])
		return queue.missing(show(r, http.MethodGet, queue.path, nil, func(fields object) error {
			return r.printTable(fieldRows("", fields))
		}))
	})
}

// declaration holds the flags that queues and exchanges share.
type declaration struct {
	durable, autoDelete bool
	arguments           pairs
}

func (d *declaration) define(cmd *cobra.Command) {
	d.arguments = pairs{}
	cmd.Flags().BoolVar(&d.durable, "durable", true, "keep it when all nodes are down at once")
	cmd.Flags().BoolVar(&d.autoDelete, "auto-delete", false, "delete it when it is no longer used")
	cmd.Flags().Var(d.arguments, "arg", "an argument; may be repeated")
}

func (d *declaration) body() object {
	return object{"durable": d.durable, "auto_delete": d.autoDelete, "arguments": d.arguments}
}

func declareQueueCommand() *cobra.Command {
	var d declaration
	var queueType string
	cmd := online(spec{use: "declare NAME", short: "Declare a queue", vhost: true, examples: []string{
		"warren queues declare jobs", "warren queues declare jobs --type quorum --arg x-max-length=100000",
	}}, func(r *remote, args []string) error {
		if queueType != "" {
			d.arguments["x-queue-type"] = queueType
		}
		return r.put("Declared", r.queue(args[0]), d.body())
	})
	cmd.Flags().StringVar(&queueType, "type", "", "classic or quorum (default the virtual host's)")
	d.define(cmd)
	return cmd
}

// conditionalDelete returns a command whose flags are the API's conditions, such as if-empty.
func conditionalDelete(s spec, of func(*remote, string) target, conditions ...string) *cobra.Command {
	cmd := online(s, func(r *remote, args []string) error {
		query := url.Values{}
		for _, condition := range conditions {
			query.Set("if-"+condition, r.cmd.Flag("if-"+condition).Value.String())
		}
		t := of(r, args[0])
		t.path += "?" + query.Encode()
		return r.delete(t)
	})
	for _, condition := range conditions {
		cmd.Flags().Bool("if-"+condition, false, "refuse unless it is "+condition)
	}
	return cmd
}

func deleteQueueCommand() *cobra.Command {
	return conditionalDelete(spec{
		use: "delete NAME", short: "Delete a queue and its messages", vhost: true, complete: "queues",
		examples: []string{"warren queues delete jobs --if-empty"},
	}, (*remote).queue, "empty", "unused")
}

func exchangesCommand() *cobra.Command {
	remove := conditionalDelete(spec{
		use: "delete NAME", short: "Delete an exchange and its bindings", vhost: true, complete: "exchanges",
		examples: []string{"warren exchanges delete events"},
	}, (*remote).exchange, "unused")
	return listing{
		spec:    spec{use: "exchanges", short: "List exchanges", vhost: true, examples: []string{"warren exchanges --vhost shop"}},
		columns: "vhost name type durable IN/S=message_stats.publish_in_details.rate policy arguments",
		matched: "name",
		path:    func(r *remote) string { return r.scoped("exchanges") },
	}.command(declareExchangeCommand(), remove)
}

func declareExchangeCommand() *cobra.Command {
	var d declaration
	var exchangeType string
	var internal bool
	cmd := online(spec{use: "declare NAME", short: "Declare an exchange", vhost: true, examples: []string{
		"warren exchanges declare events --type topic --arg alternate-exchange=unrouted",
	}}, func(r *remote, args []string) error {
		body := d.body()
		body["type"], body["internal"] = exchangeType, internal
		return r.put("Declared", r.exchange(args[0]), body)
	})
	cmd.Flags().StringVar(&exchangeType, "type", "direct", "direct, fanout, topic, headers, x-delayed-message or x-consistent-hash")
	cmd.Flags().BoolVar(&internal, "internal", false, "take messages from other exchanges only")
	d.define(cmd)
	return cmd
}

func bindingsCommand() *cobra.Command {
	return listing{
		spec:    spec{use: "bindings", short: "List bindings", vhost: true, examples: []string{"warren bindings --match '^events$'"}},
		columns: "vhost source destination TO=destination_type KEY=routing_key arguments",
		matched: "source destination",
		path:    func(r *remote) string { return r.scoped("bindings") },
	}.command(
		bindingCommand("add", "Bind a queue or an exchange to an exchange", addBinding),
		bindingCommand("delete", "Delete the binding with this key and these arguments", deleteBinding),
	)
}

type binding struct {
	RoutingKey string `json:"routing_key"`
	Arguments  object `json:"arguments"`
	ID         string `json:"properties_key,omitzero"`
}

// bindingCommand calls run with the list of bindings between two ends, and the one that is meant.
func bindingCommand(name, short string, run func(r *remote, between target, b binding) error) *cobra.Command {
	var key string
	var toExchange bool
	arguments := pairs{}
	cmd := online(spec{
		use: name + " EXCHANGE DESTINATION", short: short, vhost: true, complete: "exchanges",
		examples: []string{"warren bindings " + name + " events audit --key 'order.#'"},
	}, func(r *remote, args []string) error {
		kind := "queue"
		if toExchange {
			kind = "exchange"
		}
		return run(r, target{
			path:        apiclient.Path("bindings", r.vhost(), "e", args[0], kind[:1], args[1]),
			description: fmt.Sprintf("binding of %s %q to exchange %q with key %q", kind, args[1], args[0], key),
			listing:     "bindings",
		}, binding{RoutingKey: key, Arguments: arguments})
	})
	cmd.Flags().StringVarP(&key, "key", "k", "", "the routing `key`")
	cmd.Flags().BoolVar(&toExchange, "to-exchange", false, "the destination is an exchange, not a queue")
	cmd.Flags().Var(arguments, "arg", "an argument; may be repeated")
	return cmd
}

func addBinding(r *remote, between target, b binding) error {
	if err := r.do(http.MethodPost, between.path, b, nil); err != nil {
		return fmt.Errorf("cannot add the %s in virtual host %q: %w", between.description, r.vhost(), err)
	}
	return r.report("Added the %s.", between.description)
}

// deleteBinding looks the binding up, because only the server knows its ID.
func deleteBinding(r *remote, between target, wanted binding) error {
	var listed []binding
	if err := r.do(http.MethodGet, between.path, nil, &listed); err != nil {
		return between.missing(err)
	}
	given, err := json.Marshal(wanted.Arguments)
	if err != nil {
		return err
	}
	var arguments object // As the listing's are decoded.
	decoder := json.NewDecoder(bytes.NewReader(given))
	decoder.UseNumber()
	if err := decoder.Decode(&arguments); err != nil {
		return err
	}
	i := slices.IndexFunc(listed, func(b binding) bool {
		return b.RoutingKey == wanted.RoutingKey && reflect.DeepEqual(b.Arguments, arguments)
	})
	if i < 0 {
		return fmt.Errorf("no %s and these arguments; 'warren bindings' lists them", between.description)
	}
	between.path += "/" + apiclient.Escape(listed[i].ID)
	return r.delete(between)
}

func connectionsCommand() *cobra.Command {
	closeConnection := online(spec{
		use: "close NAME", short: "Close a connection", complete: "connections",
		examples: []string{"warren connections close '10.0.0.7:51234 -> 10.0.0.2:5672'"},
	}, func(r *remote, args []string) error {
		connection := global("connection", "connections", args[0])
		if err := r.do(http.MethodDelete, connection.path, nil, nil); err != nil {
			return connection.missing(err)
		}
		return r.report("Closed %s.", connection.description)
	})
	return listing{
		spec:    spec{use: "connections", short: "List the connections of all nodes", vhost: true, examples: []string{"warren connections --match billing"}},
		columns: "name node vhost user state channels TLS=ssl CLIENT=client_properties.connection_name",
		rare:    "BLOCKED-BY=blocked_by",
		matched: "name user",
		path: func(r *remote) string {
			if r.givenVHost == "" {
				return apiclient.Path("connections")
			}
			return apiclient.Path("vhosts", r.givenVHost, "connections")
		},
	}.command(closeConnection)
}
