// Package liblog routes the logs of Raft and memberlist into slog.
//
// Both libraries report every retry towards a peer that is down. The cluster
// says that once in its own words, so their routine lines go to the debug level
// and the rest are not repeated.
package liblog

import (
	"context"
	"io"
	"log"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/hashicorp/go-hclog"
)

// Rarely is the interval for a complaint that may hold for a long time.
const Rarely = 30 * time.Second

// Throttle logs each message at most once in an interval.
type Throttle struct {
	logger *slog.Logger
	every  time.Duration

	mu   sync.Mutex
	last map[string]time.Time
}

// NewThrottle returns a Throttle that writes to logger.
func NewThrottle(logger *slog.Logger, every time.Duration) *Throttle {
	return &Throttle{logger: logger, every: every, last: map[string]time.Time{}}
}

// Log writes a line unless one with the same msg, which must be a constant, is recent.
func (t *Throttle) Log(level slog.Level, msg string, args ...any) {
	if !t.logger.Enabled(context.Background(), level) {
		return
	}
	t.mu.Lock()
	due := time.Since(t.last[msg]) >= t.every
	if due {
		t.last[msg] = time.Now()
	}
	t.mu.Unlock()
	if due {
		t.logger.Log(context.Background(), level, msg, args...)
	}
}

// routineErrors are what Raft calls errors in the normal course of a failover.
var routineErrors = []string{
	"failed to appendEntries to",
	"failed to heartbeat to",
	"failed to make requestVote RPC",
	"failed to get log",
	"failed to install snapshot",
	"failed to send snapshot to",
	"failed to take snapshot",
	"peer has newer term, stopping replication",
}

// Raft returns a logger for hashicorp/raft.
func Raft(logger *slog.Logger) hclog.Logger {
	intercept := hclog.NewInterceptLogger(&hclog.LoggerOptions{Output: io.Discard, Level: hclog.Off})
	intercept.RegisterSink(raftSink{NewThrottle(logger, Rarely)})
	return intercept
}

type raftSink struct{ *Throttle }

func (s raftSink) Accept(_ string, level hclog.Level, msg string, args ...any) {
	if level >= hclog.Error && !slices.Contains(routineErrors, msg) {
		s.Log(slog.LevelWarn, "raft: "+msg, args...)
	} else {
		s.Log(slog.LevelDebug, "raft: "+msg, args...)
	}
}

// Memberlist returns a logger for hashicorp/memberlist.
func Memberlist(logger *slog.Logger) *log.Logger {
	return log.New(memberlistWriter{NewThrottle(logger, Rarely)}, "", 0)
}

type memberlistWriter struct{ *Throttle }

func (w memberlistWriter) Write(p []byte) (int, error) {
	line := strings.TrimSpace(string(p))
	if strings.Contains(strings.ToLower(line), "no installed keys could decrypt") {
		w.Log(slog.LevelWarn, "a peer has a different cluster secret", "detail", line)
	} else {
		w.logger.Debug("gossip", "detail", line)
	}
	return len(p), nil
}
