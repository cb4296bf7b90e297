// Benchsuite is make bench: it runs a table of workloads on Warren and on RabbitMQ, one after
// the other, and prints the ratios. docs/benchmarks.md describes the rows.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"strings"
	"syscall"
	"time"

	"warren/cmd/internal/bench"
)

type settings struct {
	rows, warren, rabbitMQ, rabbitMQAPI string
	baseline, save, markdown, perfTest  string
	warmup, duration, limit, syncDelay  time.Duration
	scale                               float64
}

func main() {
	var s settings
	defaults := bench.DefaultWorkload()
	flag.StringVar(&s.rows, "rows", "main", "comma-separated row `names` or patterns such as 'body-*'; or main, corners or all")
	flag.StringVar(&s.warren, "warren", "bin/warren", "the `binary` to measure, or empty for RabbitMQ alone")
	flag.StringVar(&s.rabbitMQ, "rabbitmq", "", "a `script` that runs RabbitMQ, or its nodes' URLs with commas between")
	flag.StringVar(&s.rabbitMQAPI, "rabbitmq-api", "", "the nodes' management `URLs` (default: each AMQP port plus 10000)")
	flag.StringVar(&s.perfTest, "perftest", "", "a `folder` with the jars of PerfTest and its dependencies")
	flag.StringVar(&s.save, "save", "", "write the figures to this JSON `file`")
	flag.StringVar(&s.baseline, "baseline", "", "take RabbitMQ's figures from a `file` that -save wrote")
	flag.StringVar(&s.markdown, "markdown", "", "write the table to this Markdown `file` too")
	flag.DurationVar(&s.warmup, "warmup", defaults.Warmup, "how long a row runs before it is measured")
	flag.DurationVar(&s.duration, "duration", defaults.Duration, "how long a row is measured")
	flag.DurationVar(&s.limit, "limit", 5*time.Minute, "how long a row may take, with its setup")
	flag.DurationVar(&s.syncDelay, "sync-delay", 0, "measure a build of Warren whose every sync takes this much longer")
	flag.Float64Var(&s.scale, "scale", 1, "multiplies backlogs, bindings and the counts of the rows queues, conns and bulk-*")
	flag.Parse()

	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	err := s.run(ctx)
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

func (s *settings) run(ctx context.Context) error {
	if flag.NArg() > 0 {
		return fmt.Errorf("unexpected argument %q; rows are named with -rows", flag.Arg(0))
	}
	if s.duration <= 0 || s.limit <= 0 || !(s.scale > 0) {
		return errors.New("-duration, -limit and -scale must be above 0")
	}
	if s.baseline != "" && s.rabbitMQ != "" {
		return errors.New("-baseline stands in for -rabbitmq: give one of them")
	}
	rows, err := selectRows(strings.Split(s.rows, ","))
	if err != nil {
		return err
	}
	if rows, err = s.withPerfTest(rows); err != nil {
		return err
	}
	brokers, err := s.brokers(ctx)
	if err != nil {
		return err
	}
	all := results{}
	if s.baseline != "" {
		if all, err = loadBaseline(s.baseline); err != nil {
			return err
		}
	}

	var runners []*runner
	for _, b := range brokers {
		runners = append(runners, &runner{settings: s, broker: b, results: all})
	}
	err = runAll(ctx, runners, rows)
	return errors.Join(err, s.report(rows, all), all.warrenFailures(), context.Cause(ctx))
}

func (s *settings) brokers(ctx context.Context) ([]broker, error) {
	var brokers []broker
	if s.warren != "" {
		b, err := warrenBroker(s.warren, s.syncDelay)
		if err != nil {
			return nil, err
		}
		brokers = append(brokers, b)
	}
	if s.rabbitMQ != "" {
		b, err := rabbitMQBroker(ctx, s.rabbitMQ, s.rabbitMQAPI)
		if err != nil {
			return nil, err
		}
		brokers = append(brokers, b)
	}
	return brokers, nil
}
