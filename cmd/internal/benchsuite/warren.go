package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"time"

	"warren/test/harness"
)

func warrenBroker(binary string, syncDelay time.Duration) (_ broker, err error) {
	if syncDelay > 0 {
		binary, err = buildWithSlowDisk(syncDelay)
	} else {
		binary, err = filepath.Abs(binary)
	}
	if err != nil {
		return broker{}, err
	}
	if _, err := os.Stat(binary); err != nil {
		return broker{}, err
	}
	return broker{name: warrenColumn, start: startWarren}, os.Setenv("WARREN_TEST_BINARY", binary)
}

// buildWithSlowDisk patches the delay into the file layer, so that Warren itself needs no such option.
func buildWithSlowDisk(delay time.Duration) (binary string, err error) {
	const source = `package cluster

import "warren/cluster/storage/disk"

func slowDisk(dir string) disk.FS { return disk.SlowSync(disk.Dir(dir), %d) }
`
	var s scope
	err = s.try(func() {
		binary = harness.PatchedBinary(&s, "slow-disk",
			harness.Patch{File: "cluster/slowdisk.go", New: fmt.Sprintf(source, delay)},
			harness.Patch{File: "cluster/group.go", Old: "return open(cfg,", New: "options.FS = slowDisk(cfg.DataDir)\n\treturn open(cfg,"})
	})
	return binary, errors.Join(err, s.close())
}

// warrenNodes is a cluster of the test harness.
type warrenNodes struct {
	scope
	*harness.Cluster
}

func startWarren(_ context.Context, nodes int) (*cluster, error) {
	w := &warrenNodes{}
	if err := w.try(func() { w.Cluster = harness.Start(&w.scope, harness.Config{Size: nodes}) }); err != nil {
		return nil, errors.Join(err, w.close())
	}
	c := &cluster{leader: w.leader, processes: &processes{dataDirs: w.dataDirs, kill: w.kill, listenTLS: w.listenTLS, stop: w.close}}
	for _, n := range w.Nodes {
		c.urls, c.apis, c.pids = append(c.urls, n.URL()), append(c.apis, n.HTTPURL()), append(c.pids, n.PID())
	}
	return c, nil
}

func (w *warrenNodes) leader(context.Context, string) (node int, err error) {
	err = w.try(func() { node = slices.Index(w.Nodes, w.Leader()) })
	return node, err
}

func (w *warrenNodes) dataDirs(context.Context) (dirs []string, _ error) {
	for _, n := range w.Nodes {
		dirs = append(dirs, n.DataDir)
	}
	return dirs, nil
}

func (w *warrenNodes) kill(_ context.Context, node int) error { return w.try(w.Nodes[node].Kill) }

// listenTLS has to restart the nodes, and so any of them may lead afterwards.
func (w *warrenNodes) listenTLS(_ context.Context, _ int, certFile, keyFile string) (address string, err error) {
	err = w.try(func() {
		addresses := map[*harness.Node]string{}
		for _, n := range w.Nodes {
			addresses[n] = harness.FreeAddr(&w.scope)
			n.Args = append(n.Args, "--amqps-addr", addresses[n], "--tls-cert", certFile, "--tls-key", keyFile)
		}
		w.Kill()
		w.Start()
		address = addresses[w.Leader()]
	})
	return address, err
}

// A scope is a harness.T whose failures come back as errors.
type scope struct {
	errs     []error
	failed   bool
	cleanups []func()
}

// fatal unwinds from Fatalf to try.
type fatal struct{}

func (*scope) Helper()            {}
func (s *scope) Failed() bool     { return s.failed }
func (s *scope) Cleanup(f func()) { s.cleanups = append(s.cleanups, f) }

func (*scope) Logf(format string, args ...any) { fmt.Fprintf(os.Stderr, format+"\n", args...) }

func (s *scope) Errorf(format string, args ...any) {
	s.errs, s.failed = append(s.errs, fmt.Errorf(format, args...)), true
}

func (s *scope) Fatalf(format string, args ...any) {
	s.Errorf(format, args...)
	panic(fatal{})
}

func (s *scope) try(f func()) (err error) {
	defer func() {
		if cause := recover(); cause != nil && cause != (fatal{}) {
			panic(cause)
		}
		err, s.errs = errors.Join(s.errs...), nil
	}()
	f()
	return nil
}

func (s *scope) close() (err error) {
	for _, cleanup := range slices.Backward(s.cleanups) {
		err = errors.Join(err, s.try(cleanup))
	}
	return err
}
