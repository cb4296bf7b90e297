package chaos

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"

	"warren/test/harness"
)

// damage flips a bit in a file of a stopped node, or truncates it, and starts the node. It may
// serve clients and peers until it meets the damage, if ever. The round ends with its rebuild.
func (r *run) damage(nodes []*node) string {
	n := nodes[0]
	r.kill(nodes[:1])
	patterns := []string{"*.log", "*.log", "*.pack", "*.snap", "manifest", "highwater", "votes.db"}
	var files []string
	for len(files) == 0 {
		files = n.files(patterns[r.random.IntN(len(patterns))])
	}
	path := files[r.random.IntN(len(files))]
	what := r.spoil(path)
	r.start(n)
	n.ending = func() {
		r.provoke(n)
		if n.Running() {
			n.Kill()
		} else {
			r.expectExit(n, path, "warren cluster rebuild")
			r.census.counts["damage found"]++
		}
		r.network.Down(n.index)
		rebuild := harness.Run(r.t, harness.Command{Binary: n.Binary, Args: []string{"cluster", "rebuild", "--yes", "--data-dir", n.DataDir}})
		if rebuild.Wait() != 0 {
			r.t.Fatalf("rebuilding %s: %s", n, rebuild.Output())
		}
		r.start(n)
	}
	return fmt.Sprintf("%s of %s %s", filepath.Base(path), n, what)
}

func (r *run) spoil(path string) (what string) {
	content, err := os.ReadFile(path)
	r.must(err)
	// Segments end in padding, where damage means nothing.
	used := len(strings.TrimRight(string(content), "\x00"))
	if used == 0 {
		return "left alone, being empty"
	}
	if at := r.random.IntN(used); r.random.IntN(3) == 0 {
		content, what = content[:at], fmt.Sprint("cut at ", at)
	} else {
		content[at] ^= 1 << r.random.IntN(8)
		what = fmt.Sprint("flipped at ", at)
	}
	r.must(os.WriteFile(path, content, 0o600))
	return what
}

// provoke makes a node read its snapshot and all live bodies, and returns once it has done so or exited.
func (r *run) provoke(n *node) {
	r.await(n.Name+" to make a backup or exit", func() error {
		if !n.Running() {
			return nil
		}
		return request(n, http.MethodGet, "/api/backup", "", http.StatusOK)
	})
}
