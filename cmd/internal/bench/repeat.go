package bench

import (
	"context"
	"time"

	"golang.org/x/sync/errgroup"

	"warren/cmd/internal/amqpclient"
)

// Step is one round of work on a client's channel. Rounds are numbered from 0.
type Step func(ch *amqpclient.Channel, round int) error

// Repeat shares rounds of work among clients, which connect to the URLs in turn.
type Repeat struct {
	URLs     []string
	Clients  int
	Count    int           // Rounds in all, or
	Duration time.Duration // how long to go on.
}

// Run returns the rounds done per second, not counting the time to connect.
func (r Repeat) Run(ctx context.Context, step Step) (float64, error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	channels := make([]*amqpclient.Channel, r.Clients)
	for i := range channels {
		conn, err := amqpclient.Dial(ctx, r.URLs[i%len(r.URLs)])
		if err != nil {
			return 0, err
		}
		defer func() { _ = conn.Close() }() // Each step has had its answer.
		if channels[i], err = conn.Open(amqpclient.Handler{}); err != nil {
			return 0, err
		}
	}

	start, done := time.Now(), make([]int, r.Clients)
	group, running := errgroup.WithContext(ctx)
	for i, ch := range channels {
		group.Go(func() error {
			for round := i; running.Err() == nil && (round < r.Count || time.Since(start) < r.Duration); round += r.Clients {
				if err := step(ch, round); err != nil {
					return err
				}
				done[i]++
			}
			return context.Cause(running)
		})
	}
	if err := group.Wait(); err != nil {
		return 0, err
	}
	total := 0
	for _, n := range done {
		total += n
	}
	return float64(total) / time.Since(start).Seconds(), nil
}
