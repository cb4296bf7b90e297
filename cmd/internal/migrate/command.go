// Package migrate is warren migrate, which moves a live RabbitMQ's definitions and messages
// to Warren.
package migrate

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/spf13/cobra"

	"warren/cmd/internal/display"
	"warren/cmd/internal/flagenv"
	"warren/proto/adminpb"
)

const (
	longHelp = `Copy a running RabbitMQ's definitions to Warren and, with --messages, move its messages.

A message leaves RabbitMQ only after Warren has confirmed it. Stop the queues' publishers and
consumers first. Ctrl-C stops cleanly, and the same command carries on from there.

--from and --to each take the URL of the HTTP API or an AMQP URL, with an administrator's name and
password. Give the flag twice, with one of each, if a proxy or an unusual port hides the other.
WARREN_FROM and WARREN_TO keep passwords off the command line.`
	examples = `  # See what would happen
  warren migrate --from http://admin:secret@rabbit:15672 --messages --dry-run

  # Users, virtual hosts, policies, exchanges, queues and bindings
  warren migrate --from http://admin:secret@rabbit:15672 --to http://admin:secret@warren:15672

  # Later, the messages of one virtual host
  warren migrate --from amqp://admin:secret@rabbit --messages --vhost orders --skip-definitions`
)

type migration struct {
	from, to, vhosts, queues          []string
	caFile                            string
	messages, skipDefinitions, dryRun bool

	source, target *broker
	out, progress  io.Writer
}

// Command returns warren migrate.
func Command() *cobra.Command {
	m := &migration{}
	cmd := &cobra.Command{
		Use:     "migrate --from URL",
		Short:   "Move a running RabbitMQ's definitions and messages to Warren",
		Long:    longHelp,
		Example: examples,
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if err := flagenv.Apply(cmd.Flags()); err != nil {
				return err
			}
			m.out, m.progress = cmd.OutOrStdout(), cmd.ErrOrStderr()
			return m.run(cmd.Context())
		},
	}
	f := cmd.Flags()
	f.SortFlags = false
	f.StringArrayVar(&m.from, "from", nil, "RabbitMQ's `URL`")
	f.StringArrayVar(&m.to, "to", []string{"http://localhost:15672"}, "Warren's `URL`")
	f.BoolVar(&m.messages, "messages", false, "move the messages in the queues too")
	f.StringArrayVar(&m.vhosts, "vhost", nil, "move only the messages of the virtual host with this `NAME`; may be repeated")
	f.StringArrayVar(&m.queues, "queue", nil, "move only the messages of queues with this `NAME`; may be repeated")
	f.BoolVar(&m.skipDefinitions, "skip-definitions", false, "leave Warren's definitions as they are")
	f.BoolVar(&m.dryRun, "dry-run", false, "say what would be done, and change nothing")
	f.StringVar(&m.caFile, "ca-file", "", "PEM `FILE` with the authorities of both brokers' certificates")
	return cmd
}

func (m *migration) run(ctx context.Context) error {
	switch {
	case len(m.from) == 0:
		return errors.New("--from must give RabbitMQ's URL, such as http://admin:secret@rabbit:15672")
	case !m.messages && (m.skipDefinitions || len(m.vhosts)+len(m.queues) > 0):
		return errors.New("--vhost, --queue and --skip-definitions need --messages")
	}
	if err := m.connect(ctx); err != nil {
		return err
	}
	copied, err := m.copyDefinitions(ctx)
	if err != nil || !m.messages {
		return err
	}
	queues, err := m.chosen(copied.Queues)
	if err != nil {
		return err
	}
	return m.moveMessages(ctx, queues)
}

func (m *migration) connect(ctx context.Context) (err error) {
	if m.source, err = newBroker(m.from, m.caFile); err != nil {
		return fmt.Errorf("--from: %w", err)
	}
	if m.target, err = newBroker(m.to, m.caFile); err != nil {
		return fmt.Errorf("--to: %w", err)
	}
	sourceID, sourceErr := m.source.clusterID(ctx)
	targetID, targetErr := m.target.clusterID(ctx)
	switch err := cmp.Or(sourceErr, targetErr); {
	case err != nil:
		return err
	case sourceID == targetID:
		return errors.New("--from and --to are the same cluster")
	case m.messages:
		return cmp.Or(m.source.findAMQP(ctx), m.target.findAMQP(ctx))
	}
	return nil
}

// chosen applies --vhost and --queue. A name that matches nothing is probably mistyped.
func (m *migration) chosen(all []*adminpb.Queue) ([]*adminpb.Queue, error) {
	excluded := func(filter []string, name string) bool { return len(filter) > 0 && !slices.Contains(filter, name) }
	queues := slices.DeleteFunc(all, func(q *adminpb.Queue) bool { return excluded(m.vhosts, q.Vhost) || excluded(m.queues, q.Name) })
	for _, name := range m.queues {
		if !slices.ContainsFunc(queues, func(q *adminpb.Queue) bool { return q.Name == name }) {
			return nil, fmt.Errorf("the source has no queue %q to move", name)
		}
	}
	for _, name := range m.vhosts {
		if !slices.ContainsFunc(queues, func(q *adminpb.Queue) bool { return q.Vhost == name }) {
			return nil, fmt.Errorf("the source has no queue to move in a virtual host %q", name)
		}
	}
	return queues, nil
}

// say prints a line, which may hold names that others chose.
func (m *migration) say(format string, args ...any) {
	_, _ = fmt.Fprintln(m.out, display.Safe(fmt.Sprintf(format, args...)))
}

func (m *migration) tense(done, planned string) string {
	if m.dryRun {
		return planned
	}
	return done
}
