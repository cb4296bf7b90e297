package cli

import (
	"cmp"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"

	"github.com/dustin/go-humanize/english"
	"github.com/spf13/cobra"

	"warren/cmd/internal/display"
)

const (
	transient  = 1
	persistent = 2
)

func publishCommand() *cobra.Command {
	var exchange string
	var isTransient bool
	headers := pairs{}
	cmd := online(spec{
		use: "publish ROUTING_KEY [BODY]", short: "Publish a message", vhost: true, complete: "queues", blankOK: true,
		long: "Without --exchange, the routing key is the name of a queue. Without BODY, standard input is the body.\n" +
			"It succeeds once the message is confirmed, and fails if no queue took it.",
		examples: []string{
			"warren publish jobs 'resize 42'",
			"warren publish order.paid --exchange events --content-type application/json --header attempt=1 < order.json",
		},
	}, func(r *remote, args []string) error {
		body, err := r.body(args[1:])
		if err != nil {
			return err
		}
		properties := r.properties(headers)
		if properties["delivery_mode"] = persistent; isTransient {
			properties["delivery_mode"] = transient
		}
		return r.publish(r.exchange(cmp.Or(exchange, "amq.default")), args[0], properties, body)
	})
	flags := cmd.Flags()
	flags.StringVarP(&exchange, "exchange", "e", "", "the `name` of the exchange (default the default exchange)")
	flags.VarP(headers, "header", "H", "a header; may be repeated")
	flags.BoolVar(&isTransient, "transient", false, "do not mark the message as persistent")
	flags.Uint8("priority", 0, "the priority property")
	for _, property := range textProperties {
		flags.String(strings.ReplaceAll(property, "_", "-"), "", "the "+property+" property")
	}
	return cmd
}

var textProperties = []string{"content_type", "content_encoding", "correlation_id", "reply_to", "expiration", "message_id", "type", "app_id"}

func (r *remote) properties(headers pairs) object {
	properties, flags := object{}, r.cmd.Flags()
	for _, property := range textProperties {
		if flag := flags.Lookup(strings.ReplaceAll(property, "_", "-")); flag.Changed {
			properties[property] = flag.Value.String()
		}
	}
	if flags.Changed("priority") {
		properties["priority"], _ = flags.GetUint8("priority")
	}
	if len(headers) > 0 {
		properties["headers"] = headers
	}
	return properties
}

func (r *remote) body(args []string) ([]byte, error) {
	if len(args) > 0 {
		return []byte(args[0]), nil
	}
	if r.interactive() {
		r.note("Type the body, and end it with Ctrl-D.")
	}
	return r.readFile(standardStream)
}

func (r *remote) publish(exchange target, key string, properties object, body []byte) error {
	request := object{
		"routing_key": key, "properties": properties,
		"payload": base64.StdEncoding.EncodeToString(body), "payload_encoding": "base64",
	}
	var answer struct {
		Routed bool `json:"routed"`
	}
	switch err := r.do(http.MethodPost, exchange.path+"/publish", request, &answer); {
	case err != nil:
		return exchange.missing(err)
	case !answer.Routed:
		return fmt.Errorf("the message was dropped: %s routes key %q to no queue; see 'warren queues' and 'warren bindings'",
			exchange.description, key)
	case r.json:
		return r.printJSON(answer)
	}
	return r.say("Published.")
}

// message is as the API returns it.
type message struct {
	Exchange    string `json:"exchange"`
	RoutingKey  string `json:"routing_key"`
	Redelivered bool   `json:"redelivered"`
	Properties  any    `json:"properties"` // An empty list if there are none.
	Payload     string `json:"payload"`
	Encoding    string `json:"payload_encoding"`
}

func (m message) body() ([]byte, error) {
	if m.Encoding == "base64" {
		return base64.StdEncoding.DecodeString(m.Payload)
	}
	return []byte(m.Payload), nil
}

// reader holds what get and peek share.
type reader struct {
	count uint
	raw   bool
}

func (rd *reader) define(cmd *cobra.Command, count uint) {
	cmd.Flags().UintVarP(&rd.count, "count", "n", count, "at most this `number` of messages")
	cmd.Flags().BoolVar(&rd.raw, "raw", false, "print only the bodies, byte for byte unless to a terminal")
	cmd.MarkFlagsMutuallyExclusive("raw", "json")
}

func (rd *reader) read(r *remote, queue target, method, action string, request any) error {
	if rd.count == 0 {
		return errors.New("--count must be at least 1")
	}
	return queue.missing(show(r, method, queue.path+action, request, func(messages []message) error {
		if len(messages) == 0 {
			r.note("No messages.")
		}
		for i, m := range messages {
			if err := rd.print(r.console, m, i == 0); err != nil {
				return err
			}
		}
		return nil
	}))
}

func (rd *reader) print(c console, m message, first bool) error {
	body, err := m.body()
	if err != nil {
		return err
	}
	out := c.cmd.OutOrStdout()
	if rd.raw && !isTerminal(out) {
		_, err := out.Write(body)
		return err
	}
	if !rd.raw {
		rows := [][]any{{"exchange", m.Exchange}, {"routing_key", m.RoutingKey}, {"redelivered", m.Redelivered}}
		if !first {
			rows = append([][]any{{}}, rows...)
		}
		properties, _ := m.Properties.(object)
		if err := c.printTable(append(append(rows, fieldRows("", properties)...), nil)); err != nil {
			return err
		}
	}
	_, err = io.WriteString(out, strings.TrimSuffix(display.SafeLines(string(body)), "\n")+"\n")
	return err
}

func getCommand() *cobra.Command {
	var rd reader
	var requeue bool
	cmd := online(spec{
		use: "get QUEUE", short: "Take messages out of a queue and print them", vhost: true, complete: "queues",
		long:     "The messages are gone once they have been sent here. To look without taking, use peek.",
		examples: []string{"warren get jobs", "warren get jobs --count 10 --json", "warren get images --raw > image.png"},
	}, func(r *remote, args []string) error {
		request := object{"count": rd.count, "encoding": "auto", "ackmode": fmt.Sprint("ack_requeue_", requeue)}
		return rd.read(r, r.queue(args[0]), http.MethodPost, "/get", request)
	})
	rd.define(cmd, 1)
	cmd.Flags().BoolVar(&requeue, "requeue", false, "put them back, marked as redelivered")
	return cmd
}

func peekCommand() *cobra.Command {
	var rd reader
	var offset uint
	cmd := online(spec{
		use: "peek QUEUE", short: "Print a queue's messages and leave them as they are", vhost: true, complete: "queues",
		examples: []string{"warren peek amq.parked.jobs", "warren peek jobs --offset 100 --count 20"},
	}, func(r *remote, args []string) error {
		return rd.read(r, r.queue(args[0]), http.MethodGet, fmt.Sprintf("/messages?offset=%d&count=%d", offset, rd.count), nil)
	})
	rd.define(cmd, 10)
	cmd.Flags().UintVar(&offset, "offset", 0, "skip this `number` of messages")
	return cmd
}

func redriveCommand() *cobra.Command {
	var count uint
	var to string
	cmd := online(spec{
		use: "redrive QUEUE", short: "Move dead messages back to the queues that they died in", vhost: true, complete: "queues",
		examples: []string{"warren redrive amq.parked.jobs", "warren redrive failed --count 10 --to jobs"},
	}, func(r *remote, args []string) error {
		request := object{}
		if r.cmd.Flags().Changed("count") {
			if count == 0 {
				return errors.New("--count must be at least 1; leave it out to move all")
			}
			request["count"] = count
		}
		if to != "" {
			request["to"] = to
		}
		queue := r.queue(args[0])
		err := show(r, http.MethodPost, queue.path+"/redrive", request, r.printRedriven)
		if err != nil {
			return fmt.Errorf("cannot redrive %s: %w", queue.description, err)
		}
		return nil
	})
	cmd.Flags().UintVarP(&count, "count", "n", 0, "at most this `number` of messages (default all)")
	cmd.Flags().StringVar(&to, "to", "", "move them to this `queue`, wherever they died")
	return cmd
}

func (r *remote) printRedriven(counts map[string]int) error {
	err := r.say("Moved %s.", english.Plural(counts["moved"], "message", ""))
	for _, left := range []struct{ count, why string }{
		{"no_target", "have no queue to go back to; name one with --to"},
		{"forbidden", "belong in a queue that this user may not write to"},
		{"full", "belong in a queue that is full"},
	} {
		if n := counts[left.count]; n > 0 {
			r.note("Left %d that %s.", n, left.why)
		}
	}
	return err
}

func purgeCommand() *cobra.Command {
	return online(spec{
		use: "purge QUEUE", short: "Delete the messages that wait in a queue", vhost: true, complete: "queues",
		long:     "Its dead letters that wait for room go too. Messages that consumers hold unacknowledged stay.",
		examples: []string{"warren purge jobs"},
	}, func(r *remote, args []string) error {
		queue := r.queue(args[0])
		if err := r.do(http.MethodDelete, queue.path+"/contents", nil, nil); err != nil {
			return queue.missing(err)
		}
		return r.report("Purged %s.", queue.description)
	})
}
