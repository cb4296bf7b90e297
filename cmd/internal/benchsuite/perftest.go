package main

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"math"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"warren/cmd/internal/bench"
)

// jvmWarmup is added to the warm-up, for the JVM to start and compile its code.
const jvmWarmup = 5 * time.Second

var perfTestSecond = regexp.MustCompile(`time ([\d.]+) s,.* received: ([\d.]+) msg/s`)

// withPerfTest checks that PerfTest is there, or else leaves out the rows that need it.
func (s *settings) withPerfTest(rows []row) ([]row, error) {
	if s.perfTest != "" {
		if jars, _ := fs.Glob(os.DirFS(s.perfTest), "perf-test*.jar"); jars == nil {
			return nil, fmt.Errorf("-perftest: there is no perf-test*.jar in %s", s.perfTest)
		}
		return rows, nil
	}
	others := slices.DeleteFunc(slices.Clone(rows), func(r row) bool { return r.perfTest })
	if len(others) == 0 {
		return nil, errors.New("these rows need -perftest")
	}
	if len(others) < len(rows) {
		fmt.Fprintln(os.Stderr, "Without -perftest, its rows are left out.")
	}
	return others, nil
}

// throughPerfTest runs the default workload on RabbitMQ's own load generator.
func throughPerfTest(size int) measurement {
	return func(ctx context.Context, t *trial) error {
		topology, err := t.declare(ctx)
		if err != nil {
			return err
		}
		url := strings.TrimSuffix(t.urls[t.leaderNode], "/") // Java would take that for a virtual host with no name.
		w, warmup := bench.DefaultWorkload(), t.warmup+jvmWarmup
		output, err := exec.CommandContext(ctx, "java", "-Duser.language=en", "-cp", filepath.Join(t.perfTest, "*"), "com.rabbitmq.perf.PerfTest",
			"--uri", url, "--predeclared", "--queue", topology.Queue(0), "--exchange", "", "--routing-key", topology.Queue(0),
			"--flag", "persistent", "--size", strconv.Itoa(size), "--confirm", strconv.Itoa(w.Window),
			"--qos", strconv.Itoa(w.Prefetch), "--multi-ack-every", strconv.Itoa(w.Prefetch/10),
			"--time", fmt.Sprint(math.Ceil((warmup + t.duration).Seconds())),
		).CombinedOutput()
		if err == nil {
			t.values[rate.name], err = receivingRate(string(output), warmup)
		}
		if err != nil {
			return fmt.Errorf("PerfTest: %w\n%s", err, output)
		}
		return nil
	}
}

// receivingRate averages the lines that PerfTest prints each second, after the warm-up.
func receivingRate(output string, warmup time.Duration) (float64, error) {
	var sum, seconds float64
	for _, line := range perfTestSecond.FindAllStringSubmatch(output, -1) {
		var at, received float64
		if _, err := fmt.Sscan(line[1]+" "+line[2], &at, &received); err != nil {
			return 0, err
		}
		if math.Round(at) > warmup.Seconds() {
			sum, seconds = sum+received, seconds+1
		}
	}
	if sum == 0 {
		return 0, errors.New("nothing was received after the warm-up")
	}
	return sum / seconds, nil
}
