package ops

import (
	"bytes"
	"io"
	"path/filepath"
	"strings"
	"testing"

	"warren/cluster/storage/frame"
	"warren/fsm/codec"
	"warren/fsm/feature"
	"warren/test/harness"
)

// fromTheFuture returns the first two sections of a backup, with a state of the next data format.
func fromTheFuture(t *testing.T, backup string) string {
	frames := frame.NewReader(strings.NewReader(backup), frame.Position{})
	var start, state bytes.Buffer
	sections := frame.NewWriter(&start, frame.Position{})
	must(t, sections.CopySection(frames.Section()))
	whole, err := io.ReadAll(frames.Section())
	must(t, err)
	state.Write(whole[:bytes.IndexByte(whole, '\n')+1])
	coder, format := codec.NewWriter(0), uint32(feature.Latest+1)
	codec.Int(coder, &format)
	codec.Int(coder, &format)
	must(t, coder.Flush(&state))
	must(t, sections.CopySection(&state))
	return start.String()
}

func TestNoNodeStartsAfterAFailedRestore(t *testing.T) {
	t.Parallel()
	sh := shellOn(t, harness.Start(t, harness.Config{Size: 1}).Nodes[0])
	backup := sh.ok("backup", "-")
	for reason, c := range map[string]struct{ file, input string }{
		"absent.backup":                   {filepath.Join(t.TempDir(), "absent.backup"), ""},
		"not a Warren snapshot or backup": {"-", "something else"},
		"reading the backup":              {"-", backup[:len(backup)-5]},
		"use a newer version of Warren":   {"-", fromTheFuture(t, backup)},
	} {
		node := harness.New(t, harness.Config{Size: 1}).Nodes[0]
		sh.piping(c.input).fails(reason, "restore", c.file, "--data-dir", node.DataDir)
		if serve := harness.Run(t, node.Command()); serve.Wait() == 0 || !strings.Contains(serve.Stderr(), "run 'warren restore' again") {
			t.Errorf("after %q: %s", reason, serve.Output())
		}
		sh.piping(backup).ok("restore", "-", "--data-dir", node.DataDir)
	}
}
