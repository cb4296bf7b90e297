package manage

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"os"
	"runtime"
	"runtime/metrics"
	"slices"
	"sync"
	"time"

	"warren/cluster"
	"warren/fsm/feature"
	"warren/fsm/refusal"
	"warren/node/resources"
	"warren/node/version"
)

const reportTopic = "report"

// Listener is a port that a node serves.
type Listener struct {
	Protocol string // By RabbitMQ's names: amqp, amqp/ssl, http, https or http/prometheus.
	IP       string
	Port     int
}

// Report is what a node says about itself.
type Report struct {
	resources.Usage
	Heap              uint64 // What was live at the last collection. The first release does not say.
	Version           string
	Uptime            time.Duration
	Ready, Stopping   bool
	DataBytes         int64  // The size of its data directory.
	DiskSickness      string // Empty while its disk is well.
	Listeners         []Listener
	CertificateExpiry time.Time // Zero without TLS.

	SupportedFormat uint32   // The highest that its build has.
	HoldsFormat     bool     // It runs with --hold-format.
	DiffersFrom     []string // The members whose state differs from its own.

	PID, Processors      int
	Goroutines, Runnable int
	FileLimit            uint64 // Zero where the system has none.
}

// Member is a node as the cluster sees it.
type Member struct {
	cluster.Member
	Leader bool
}

// Alive reports whether the leader hears from the node or, with no leader, this node does.
func (m Member) Alive() bool { return m.Health == cluster.Alive }

// Role is "leader", "follower" or, for a node that does not vote yet, "learner".
func (m Member) Role() string {
	switch {
	case m.Leader:
		return "leader"
	case m.Voter:
		return "follower"
	}
	return "learner"
}

// Node is a member and its report, which is nil if it did not answer in time.
type Node struct {
	Member
	Report *Report
}

// Report describes this node.
func (s *Service) Report() Report {
	runnable := []metrics.Sample{{Name: "/sched/goroutines/runnable:goroutines"}}
	metrics.Read(runnable)
	return Report{
		Usage:             s.config.Usage(),
		Heap:              s.config.Heap(),
		Version:           version.Version,
		Uptime:            time.Since(s.started),
		Ready:             s.Ready(),
		Stopping:          s.config.Stopping(),
		DataBytes:         s.replica.Group().Status().DiskBytes,
		DiskSickness:      s.replica.Group().Disk().Sickness,
		Listeners:         s.config.Listeners,
		CertificateExpiry: s.config.CertificateExpiry(),
		SupportedFormat:   feature.Latest,
		HoldsFormat:       s.replica.HoldsFormat(),
		DiffersFrom:       s.replica.DiffersFrom(),
		PID:               os.Getpid(),
		Processors:        runtime.GOMAXPROCS(0),
		Goroutines:        runtime.NumGoroutine(),
		Runnable:          int(runnable[0].Value.Uint64()),
		FileLimit:         resources.FileLimit(),
	}
}

func (s *Service) answerReport([]byte) []byte {
	answer, _ := json.Marshal(s.Report()) // The asker takes a bad answer for none.
	return answer
}

// Members lists the nodes by name, without asking them.
func (s *Service) Members() []Member { return membersOf(s.replica.Group().Status()) }

func membersOf(status cluster.Status) []Member {
	members := make([]Member, len(status.Members))
	for i, m := range status.Members {
		members[i] = Member{m, m.ID == status.Leader}
	}
	return members
}

// Nodes lists the nodes by name, with their reports.
func (a *Actor) Nodes(ctx context.Context) ([]Node, error) {
	if err := a.needMonitor(); err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, askTimeout)
	defer cancel()
	members := a.service.Members()
	nodes := make([]Node, len(members))
	var asking sync.WaitGroup
	for i, m := range members {
		nodes[i].Member = m
		asking.Go(func() {
			report := Report{SupportedFormat: feature.Oldest, DiffersFrom: []string{}} // The first release says neither.
			if answer, err := a.service.replica.Ask(ctx, m.ID, reportTopic, nil); err == nil && json.Unmarshal(answer, &report) == nil {
				nodes[i].Report = &report
			}
		})
	}
	asking.Wait()
	return nodes, nil
}

// Probe proves that the cluster can commit, by passing a command through the log.
func (a *Actor) Probe(ctx context.Context, vhost string) error {
	if err := a.service.replica.Sync(ctx); err != nil {
		return err
	}
	_, err := a.scope(vhost) // Second, as it may have been made through another node a moment ago.
	return err
}

// RemoveNode takes a node out of the cluster for good.
func (a *Actor) RemoveNode(ctx context.Context, name string) error {
	if err := a.needAdministrator(); err != nil {
		return err
	}
	if !slices.ContainsFunc(a.service.Members(), func(m Member) bool { return m.Name == name }) {
		return refusal.Missing("no node '%s'", name)
	}
	err := a.service.replica.Group().Remove(ctx, name)
	if refused, ok := errors.AsType[cluster.RefusalError](err); ok {
		return refusal.Field("name", "%v", refused)
	}
	return err
}

// Backup writes all of the cluster's state, messages included.
func (a *Actor) Backup(ctx context.Context, w io.Writer) error {
	if err := a.needAdministrator(); err != nil {
		return err
	}
	return a.service.replica.Group().Backup(ctx, w)
}
