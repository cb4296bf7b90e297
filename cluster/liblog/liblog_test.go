package liblog

import (
	"bytes"
	"log/slog"
	"strings"
	"testing"
	"testing/synctest"
	"time"
)

func TestLibrariesAreQuietAndDoNotRepeatThemselves(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var out bytes.Buffer
		logger := slog.New(slog.NewTextHandler(&out, nil))
		raft, memberlist := Raft(logger), Memberlist(logger)
		for range 2 {
			for i := range 100 {
				raft.Warn("heartbeat timeout reached, starting election")
				raft.Error("failed to heartbeat to", "peer", i)
				raft.With("id", i).Error("failed to copy snapshot")
				memberlist.Printf("[ERR] memberlist: Push/Pull with %d failed", i)
				memberlist.Printf("[ERR] memberlist: Decrypt packet failed: no installed keys could decrypt the message")
			}
			time.Sleep(Rarely)
		}
		log := out.String()
		if strings.Count(log, "\n") != 4 || strings.Count(log, "failed to copy snapshot") != 2 || strings.Count(log, "different cluster secret") != 2 {
			t.Errorf("logged:\n%s", log)
		}
	})
}
