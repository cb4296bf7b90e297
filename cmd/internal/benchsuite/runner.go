package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"time"
)

// errNeedsScript is why a row is left out on nodes that the suite did not start.
var errNeedsScript = errors.New("needs nodes that the suite starts")

// A broker is a product to measure.
type broker struct {
	name string
	// slowStart makes rows share nodes where they can.
	slowStart bool
	start     func(ctx context.Context, nodes int) (*cluster, error)
}

// A cluster is a broker's running nodes, which its methods know by their index in urls.
type cluster struct {
	urls   []string
	apis   []string // Warren's HTTP URLs.
	leader func(ctx context.Context, queue string) (int, error)
	*processes
}

// processes controls the nodes of a cluster that the suite started. Otherwise it is nil.
type processes struct {
	pids     []int
	dataDirs func(context.Context) ([]string, error)
	kill     func(ctx context.Context, node int) error
	// listenTLS opens a TLS port on the node that leads, and returns its address.
	listenTLS func(ctx context.Context, leader int, certFile, keyFile string) (string, error)
	stop      func() error
}

// A runner takes one broker through the rows.
type runner struct {
	*settings
	broker  broker
	results results

	cluster *cluster // Nil when none is running.
	nodes   int
}

// runAll takes each row through all brokers before the next, so that a machine whose speed drifts
// favours none. It records each row's failure with its figures, and returns only what ends the run.
func runAll(ctx context.Context, runners []*runner, rows []row) (err error) {
	defer func() {
		for _, r := range runners {
			err = errors.Join(err, r.stop())
		}
	}()
	for _, row := range rows {
		for _, r := range runners {
			for _, column := range r.columns(row) {
				if ctx.Err() != nil {
					return nil
				}
				if err := r.run(ctx, row, column); err != nil {
					return fmt.Errorf("%s, row %s: %w", column, row.name, err)
				}
			}
		}
	}
	return nil
}

func (r *runner) columns(row row) []string {
	switch {
	case r.broker.name == warrenColumn:
		return []string{warrenColumn}
	case row.warrenOnly:
		return nil
	case row.classicToo:
		return []string{rabbitMQColumn, classicColumn}
	}
	return []string{rabbitMQColumn}
}

func (r *runner) run(ctx context.Context, row row, column string) error {
	if err := r.prepare(ctx, row); err != nil {
		return err
	}
	t := &trial{settings: r.settings, cluster: r.cluster, queueType: "quorum"}
	t.discarded = r.cluster.processes != nil && (!row.shares || !r.broker.slowStart)
	if column == classicColumn {
		t.queueType = "classic"
	}

	start := time.Now()
	measured, err := t.measure(ctx, row)
	if ctx.Err() != nil {
		return nil
	}
	failed := err != nil && !errors.Is(err, errNeedsScript)
	if failed || t.discarded {
		err = errors.Join(err, r.stop()) // A node that crashed shows here.
	}
	o := outcome{Values: measured}
	if err != nil {
		o.Problem = err.Error()
	}
	r.results.set(column, row.name, o)
	fmt.Fprintf(os.Stderr, "%-17s %-26s %s (%.0f s)\n", column, row.name, o.describe(row), time.Since(start).Seconds())
	return nil
}

func (r *runner) prepare(ctx context.Context, row row) (err error) {
	if r.cluster != nil && r.nodes == row.nodes() && row.shares {
		return nil
	}
	if err := r.stop(); err != nil {
		return err
	}
	r.nodes = row.nodes()
	r.cluster, err = r.broker.start(ctx, r.nodes)
	return err
}

func (r *runner) stop() error {
	c := r.cluster
	if r.cluster = nil; c == nil || c.processes == nil {
		return nil
	}
	return c.stop()
}
