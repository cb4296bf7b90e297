package migrate

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/dustin/go-humanize/english"

	"warren/amqpwire"
	"warren/cmd/internal/amqpclient"
	"warren/proto/adminpb"
)

const progressInterval = time.Second

// A control is a channel into one virtual host, which is opened again after an error ends it.
type control struct {
	ctx     context.Context
	url     string
	channel *amqpclient.Channel
}

// Call sends a method and returns its reply.
func (c *control) Call(m amqpwire.Method) (amqpwire.Method, error) {
	if c.channel == nil || c.channel.Err() != nil {
		conn, err := amqpclient.Dial(c.ctx, c.url)
		if err != nil {
			return nil, err
		}
		if c.channel, err = conn.Open(amqpclient.Handler{}); err != nil {
			return nil, err
		}
	}
	return c.channel.Call(m)
}

func (c *control) close() {
	if c.channel != nil {
		_ = c.channel.Close() // Every call has had its answer.
	}
}

// moveMessages goes on past a queue that fails, since the others do not depend on it.
func (m *migration) moveMessages(ctx context.Context, queues []*adminpb.Queue) error {
	controls := map[string]*control{}
	controlFor := func(url string) *control {
		if controls[url] == nil {
			controls[url] = &control{ctx: context.WithoutCancel(ctx), url: url}
		}
		return controls[url]
	}
	var total uint64
	failed := 0
	for _, q := range queues {
		if ctx.Err() != nil {
			break
		}
		label := fmt.Sprintf("%q in %q", q.Name, q.Vhost)
		moved, err := m.moveQueue(ctx, label, q.Name, controlFor(m.source.amqpURL(q.Vhost)), controlFor(m.target.amqpURL(q.Vhost)))
		if total += moved; err != nil {
			failed++
			m.say("%s: stopped after %s: %v%s", label, counted(moved, "message"), err, advice(err))
		}
	}
	for _, c := range controls {
		c.close()
	}

	m.say("%s %s.", m.tense("Moved", "Would move"), counted(total, "message"))
	switch {
	case ctx.Err() != nil:
		return errors.New("interrupted; run the command again to move the rest")
	case failed > 0:
		return fmt.Errorf("%d of %d queues have problems; what was not moved is still at the source", failed, len(queues))
	}
	return nil
}

func (m *migration) moveQueue(ctx context.Context, label, queue string, source, target *control) (uint64, error) {
	status, err := inspect(source, queue)
	switch {
	case err != nil || status.MessageCount == 0 && status.ConsumerCount == 0:
		return 0, err
	case status.ConsumerCount > 0:
		return 0, fmt.Errorf("it has %d consumers at the source, which may hold messages; stop them first", status.ConsumerCount)
	case m.dryRun:
		m.say("%s: %s", label, counted(status.MessageCount, "message"))
		return uint64(status.MessageCount), nil
	}

	t := newTransfer(queue)
	if _, err := target.Call(&amqpwire.ExchangeDeclare{Exchange: t.exchange, Type: "fanout", Durable: true}); err != nil {
		return 0, err
	}
	if _, err = target.Call(&amqpwire.QueueBind{Queue: queue, Exchange: t.exchange}); err == nil {
		err = m.withProgress(
			func() error { return t.run(ctx, source.url, target.url, uint64(status.MessageCount)) },
			func() string { return fmt.Sprintf("%s: %d of %d", label, t.moved.Load(), status.MessageCount) })
	}
	_, deleteErr := target.Call(&amqpwire.ExchangeDelete{Exchange: t.exchange})
	if err = cmp.Or(err, deleteErr); err != nil {
		return t.moved.Load(), err
	}

	if status, err = inspect(source, queue); err != nil {
		return t.moved.Load(), err
	}
	m.say("%s: moved %d, %d left", label, t.moved.Load(), status.MessageCount)
	if status.MessageCount > 0 && ctx.Err() == nil {
		err = errors.New("messages are still arriving at the source; stop its publishers and run again")
	}
	return t.moved.Load(), err
}

func counted[N int | uint32 | uint64](n N, noun string) string {
	return english.Plural(int(n), noun, "")
}

func (m *migration) withProgress(work func() error, describe func() string) error {
	done := make(chan error, 1)
	go func() { done <- work() }()
	ticker := time.NewTicker(progressInterval)
	defer ticker.Stop()
	for {
		select {
		case err := <-done:
			return err
		case <-ticker.C:
			_, _ = fmt.Fprintln(m.progress, describe())
		}
	}
}

// advice says what to do about the refusals that a migration commonly meets.
func advice(err error) string {
	refusal, ok := errors.AsType[*amqpwire.Error](err)
	switch {
	case ok && strings.Contains(refusal.Text, "user_id"):
		return "; give the target's user the tag impersonator"
	case ok && (refusal.Code == amqpwire.NotAllowed || refusal.Code == amqpwire.AccessRefused):
		return "; give the user full permissions in this virtual host"
	}
	return ""
}
