package bench

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"warren/amqpwire"
)

const (
	localURL = "amqp://guest:guest@localhost:5672/"
	longHelp = `Measure the speed of Warren, RabbitMQ or any other AMQP 0-9-1 broker.

It declares queues of its own (warren-bench-*), publishes and consumes, and deletes them again.
It prints rates and latencies, and fails if a message was nacked, lost, duplicated or reordered.
Ctrl-C ends the run early, and still prints its figures.

Clients connect to the URLs in turn; the default is ` + localURL + `.
An amqps:// URL may have the parameters cacertfile, certfile and keyfile.`
	examples = `  # Safe 1,000-byte messages, flat out, on this machine's broker
  warren bench

  # Latency at 5,000 messages a second, from one node to another
  warren bench amqp://app:secret@node1 --consumer-url amqp://app:secret@node2 --rate 5000

  # Thirty queues over three nodes
  warren bench amqp://node1 amqp://node2 amqp://node3 --queues 30 --window 100

  # Fill a queue with a million messages, then drain it
  warren bench --backlog 1000000 --json`
)

type settings struct {
	Workload
	consumerURLs   []string
	queueArguments []string
	json, quiet    bool
}

// Command returns warren bench.
func Command() *cobra.Command {
	s := &settings{Workload: DefaultWorkload()}
	cmd := &cobra.Command{
		Use:     "bench [URL...]",
		Short:   "Measure a broker's throughput and latency",
		Long:    longHelp,
		Example: examples,
		RunE:    s.run,
	}
	flags := cmd.Flags()
	flags.SortFlags = false
	s.addRunFlags(flags)
	s.addClientFlags(flags)
	s.addQueueFlags(flags)
	s.addMessageFlags(flags)
	cmd.MarkFlagsMutuallyExclusive("window", "transaction")
	cmd.MarkFlagsMutuallyExclusive("ack-every", "auto-ack")
	cmd.MarkFlagsMutuallyExclusive("backlog", "duration")
	return cmd
}

func (s *settings) addRunFlags(f *pflag.FlagSet) {
	f.DurationVarP(&s.Duration, "duration", "d", s.Duration, "how long to measure; 0 runs until Ctrl-C")
	f.DurationVar(&s.Warmup, "warmup", s.Warmup, "how long to run before measuring")
	f.IntVar(&s.Backlog, "backlog", 0, "publish this many messages first, and then consume them")
	f.DurationVar(&s.Patience, "patience", s.Patience, "how long to wait for a missing message")
	f.BoolVar(&s.json, "json", false, "print the result as JSON")
	f.BoolVar(&s.quiet, "quiet", false, "show no progress")
}

func (s *settings) addClientFlags(f *pflag.FlagSet) {
	f.IntVarP(&s.Publishers, "publishers", "p", 0, "number of publishers (default one per queue, or one for a fanout)")
	f.Float64VarP(&s.Rate, "rate", "r", 0, "messages a second per publisher (default flat out)")
	f.IntVarP(&s.Window, "window", "w", s.Window, "unconfirmed messages per publisher; 0 turns confirms off")
	f.IntVar(&s.Transaction, "transaction", 0, "publish in transactions of this many messages")
	f.IntVarP(&s.Consumers, "consumers", "c", 0, "number of consumers, which may be 0 (default one per queue)")
	f.StringArrayVar(&s.consumerURLs, "consumer-url", nil, "connect consumers to this `URL`; may be repeated")
	f.IntVar(&s.Prefetch, "prefetch", s.Prefetch, "unacknowledged messages per consumer; 0 is no limit")
	f.IntVar(&s.AckEvery, "ack-every", 0, "messages per acknowledgement (default a tenth of the prefetch)")
	f.BoolVar(&s.AutoAck, "auto-ack", false, "consume without acknowledging")
	f.BoolVar(&s.Get, "get", false, "poll with basic.get")
	f.BoolVar(&s.LateConsumers, "late-consumers", false, "start consuming only after the warm-up")
	f.IntVar(&s.Channels, "channels", s.Channels, "publishers or consumers per connection")
}

func (s *settings) addQueueFlags(f *pflag.FlagSet) {
	f.IntVarP(&s.Queues, "queues", "q", s.Queues, "number of queues")
	f.StringVar(&s.QueueType, "queue-type", s.QueueType, `quorum, classic, or "" for the broker's default`)
	f.StringArrayVar(&s.queueArguments, "queue-arg", nil, "a queue argument as `NAME=VALUE`; may be repeated")
	f.StringVar(&s.Exchange, "exchange", "", "publish through an exchange of this `TYPE`: direct, fanout, topic or headers")
	f.IntVar(&s.Bindings, "bindings", 0, "add this many bindings that match nothing")
	f.BoolVar(&s.DeadLetter, "dead-letter", false, "let messages expire in one queue, and consume them from another")
}

func (s *settings) addMessageFlags(f *pflag.FlagSet) {
	f.IntVarP(&s.Size, "size", "s", s.Size, "bytes in a body")
	f.IntVar(&s.Headers, "headers", 0, "headers on each message")
	f.BoolVar(&s.Transient, "transient", false, "do not mark messages as persistent")
	f.IntVar(&s.Priorities, "priorities", 0, "spread messages over this many priorities")
	f.DurationVar(&s.Expiration, "expiration", 0, "each message's time to live")
	f.DurationVar(&s.Delay, "delay", 0, "hold each message back in a delayed-message exchange")
	f.BoolVar(&s.MessageIDs, "message-ids", false, "give each message a unique ID")
}

// complete fills in what depends on other flags.
func (s *settings) complete(flags *pflag.FlagSet) error {
	if !flags.Changed("publishers") {
		s.Publishers = s.Queues / int(max(s.copies(), 1))
	}
	if !flags.Changed("consumers") {
		s.Consumers = s.Queues
	}
	s.QueueArguments = amqpwire.Table{}
	for _, argument := range s.queueArguments {
		name, text, ok := strings.Cut(argument, "=")
		if !ok || name == "" {
			return fmt.Errorf("--queue-arg must be NAME=VALUE, not %q", argument)
		}
		s.QueueArguments[name] = argumentValue(text)
	}
	return nil
}

func argumentValue(text string) any {
	if n, err := strconv.ParseInt(text, 10, 64); err == nil {
		return n
	}
	if text == "true" || text == "false" {
		return text == "true"
	}
	return text
}

func (s *settings) run(cmd *cobra.Command, urls []string) (err error) {
	if err := s.complete(cmd.Flags()); err != nil {
		return err
	}
	if len(urls) == 0 {
		urls = []string{localURL}
	}
	ctx := cmd.Context()
	options := Options{PublisherURLs: urls, ConsumerURLs: urls, Stop: ctx.Done()}
	if len(s.consumerURLs) > 0 {
		options.ConsumerURLs = s.consumerURLs
	}
	if !s.quiet {
		options.Progress = func(elapsed time.Duration, second Interval) { printProgress(cmd.ErrOrStderr(), elapsed, second) }
	}

	topology, err := Declare(ctx, urls, s.Workload)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, topology.Remove(ctx)) }()
	result, err := topology.Run(context.WithoutCancel(ctx), options)
	if err != nil {
		return err
	}
	if s.json {
		err = json.NewEncoder(cmd.OutOrStdout()).Encode(result)
	} else {
		err = printResult(cmd.OutOrStdout(), &s.Workload, result)
	}
	return cmp.Or(result.Faults(), err)
}
