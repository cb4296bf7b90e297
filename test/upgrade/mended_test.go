//go:build upgrade

package upgrade

import (
	"bytes"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"warren/test/harness"
)

func TestTheReleaseOpensADirectoryThatWasMendedOrHasPartOfASnapshot(t *testing.T) {
	t.Parallel()
	cluster := found(t, holding, holding, holding)
	node := cluster.Followers()[0]
	c := connect(t, node)
	c.Declare("mended", nil)
	c.Send("mended", "<a body to damage>")
	kept := newStock(t, node, "kept")
	node.Kill()
	segments, err := filepath.Glob(filepath.Join(node.DataDir, "*.log"))
	must(t, err)
	content, err := os.ReadFile(segments[0])
	must(t, err)
	must(t, os.WriteFile(segments[0], bytes.Replace(content, []byte("<a body"), []byte("<A body"), 1), 0o600))
	node.Restart()
	node.WaitLogged("mended a damaged file")
	released.restart(node)
	whole(t, node, kept)

	node.Kill()
	awaitAbsence(cluster, node)
	c = connect(t, cluster.Leader())
	c.Declare("ballast", nil)
	for range 64 {
		c.Send("ballast", slices.Repeat([]string{strings.Repeat(".", 1<<20)}, 10)...)
	}
	holding.install(node)
	node.Start()
	harness.Eventually(t, "part of a snapshot", func() error {
		if manifest, err := os.ReadFile(filepath.Join(node.DataDir, "manifest")); !bytes.Contains(manifest, []byte("Staged")) {
			return errors.Join(err, errors.New("the manifest lists none"))
		}
		return nil
	})
	released.restart(node)
	whole(t, node, kept)
	connect(t, node).Holds("mended", "<a body to damage>")
}
