package ops

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"warren/test/harness"
)

// awaitVoters waits until a node sees exactly these members, all alive and voting.
func awaitVoters(t *testing.T, n *harness.Node, names ...string) {
	t.Helper()
	harness.Eventually(t, "the members", func() error {
		var status struct {
			Nodes []struct{ Name, Role, Health string }
		}
		if err := n.GetJSON("/api/cluster", &status); err != nil {
			return err
		}
		var voters []string
		for _, m := range status.Nodes {
			if m.Role != "learner" && m.Health == "alive" {
				voters = append(voters, m.Name)
			}
		}
		if len(status.Nodes) != len(names) || !slices.Equal(voters, names) {
			return fmt.Errorf("they are %v", status.Nodes)
		}
		return nil
	})
}

func TestResettingALostPassword(t *testing.T) {
	t.Parallel()
	c := harness.Start(t, harness.Config{Size: 3, Env: []string{"WARREN_DEFAULT_USER=admin", "WARREN_DEFAULT_PASS=lost"}})
	n1, n2, n3 := c.Nodes[0], c.Nodes[1], c.Nodes[2]
	ch := channel(t, "amqp://admin:lost@"+n1.AMQPAddr)
	declare(t, ch, "jobs", nil)
	sh := shell{t: t}

	contains(t, sh.piping("by-directory\n").ok("users", "reset-password", "admin", "--data-dir", n1.DataDir), "Set the password")
	equal(t, "the new password", loginStatus(t, n2, "admin", "by-directory"), http.StatusOK)
	equal(t, "the old password", loginStatus(t, n2, "admin", "lost"), http.StatusUnauthorized)

	sh = sh.piping("by-secret\n")
	sh.fails("WARREN_CLUSTER_SECRET", "users", "reset-password", "admin", "--node", n2.ClusterAddr)
	sh.with("WARREN_CLUSTER_SECRET=not-the-cluster's-secret").fails("secret", "users", "reset-password", "admin", "--node", n2.ClusterAddr)
	equal(t, "a refused reset", loginStatus(t, n3, "admin", "by-secret"), http.StatusUnauthorized)
	holder := sh.with("WARREN_CLUSTER_SECRET=" + c.Secret)
	holder.ok("users", "reset-password", "admin", "--node", n2.ClusterAddr)
	contains(t, holder.ok("users", "reset-password", "rescuer", "--node", n3.ClusterAddr), "new administrator")

	hasRow(t, shellOn(t, n3).as("rescuer", "by-secret").ok("users"), "admin administrator")
	send(t, ch, "jobs", "no downtime")
	equal(t, "the queue", drain(t, channel(t, "amqp://admin:by-secret@"+n3.AMQPAddr), "jobs"), "no downtime")

	unused := t.TempDir()
	sh.fails("no node is running", "users", "reset-password", "admin", "--data-dir", unused, "--timeout", "50ms")
	if left, err := os.ReadDir(unused); err != nil || len(left) > 0 {
		t.Errorf("a request that failed left %v, %v", left, err)
	}
}

func TestBackupAndRestore(t *testing.T) {
	t.Parallel()
	old := harness.Start(t, harness.Config{Size: 3})
	follower := old.Followers()[0]
	sh, ch := shellOn(t, follower), channel(t, old.Leader().URL())
	large := strings.Repeat("x", 1<<20)
	declare(t, ch, "jobs", nil)
	send(t, ch, "jobs", "held", large, "last")
	_, _, err := ch.Get("jobs", false)
	must(t, err)
	sh.piping("pass").ok("users", "add", "app", "--tags", "management", "--grant", "/")

	file := filepath.Join(t.TempDir(), "backup")
	sh.as("app", "pass").fails("Not administrator", "backup", file)
	sh.ok("backup", file)
	send(t, ch, "jobs", "too late")
	old.Kill()
	whole, err := os.ReadFile(file)
	must(t, err)
	sh.fails("no answer", "backup", file)

	fresh := harness.New(t, harness.Config{Size: 2})
	founder, joiner := fresh.Nodes[0], fresh.Nodes[1]
	sh.piping(string(whole[:len(whole)/2])).fails("cannot restore", "restore", "-", "--data-dir", founder.DataDir)
	sh.fails("cannot restore", "restore", file, "--data-dir", follower.DataDir)
	sh.ok("restore", file, "--data-dir", founder.DataDir)
	fresh.Start()
	awaitVoters(t, joiner, "n1", "n2")
	restored := drain(t, channel(t, "amqp://app:pass@"+joiner.AMQPAddr), "jobs")
	equal(t, "the restored queue", strings.Replace(restored, large, "large", 1), "held large last")
}

func TestRebuildRecoverAndRemove(t *testing.T) {
	t.Parallel()
	c := harness.Start(t, harness.Config{Size: 3})
	n1, n2, n3 := c.Nodes[0], c.Nodes[1], c.Nodes[2]
	sh, ch := shellOn(t, n1), channel(t, n1.URL())
	declare(t, ch, "jobs", nil)
	send(t, ch, "jobs", "one", "two")
	hasRow(t, sh.ok("cluster", "status"), c.Leader().Name+" leader alive")

	sh.fails("in use", "cluster", "rebuild", "--data-dir", n3.DataDir, "--yes")
	n3.Terminate()
	awaitSamples(t, n1.HTTPURL()+"/metrics", map[string]float64{`warren_member_up{member="n3"}`: 0, `warren_member_up{member="n2"}`: 1})
	hasRow(t, sh.ok("status"), "n3 down")
	must(t, os.WriteFile(filepath.Join(n3.DataDir, "manifest"), []byte("damaged"), 0o600))
	n3.Start()
	equal(t, "a damaged node's exit code", n3.Wait(), 1)
	contains(t, n3.Output(), "warren cluster rebuild --data-dir "+n3.DataDir)
	sh.fails("--yes", "cluster", "rebuild", "--data-dir", n3.DataDir)
	sh.ok("cluster", "rebuild", "--data-dir", n3.DataDir, "--yes")
	c.Start()
	awaitVoters(t, n3, "n1", "n2", "n3")

	// The rebuilt node alone survives, so it must have copied everything.
	send(t, channel(t, n3.URL()), "jobs", "three")
	c.Kill()
	contains(t, sh.fails("--yes", "cluster", "recover", "--data-dir", n3.DataDir), "confirmed messages may be missing")
	sh.ok("cluster", "recover", "--data-dir", n3.DataDir, "--yes")
	n1.Wipe()
	sh.ok("cluster", "rebuild", "--data-dir", n2.DataDir, "--yes")
	n3.Restart()
	c.Start()
	awaitVoters(t, n1, "n1", "n2", "n3")

	sh.fails("'warren cluster status' lists them", "cluster", "remove", "n9")
	sh.ok("cluster", "remove", "n3")
	n3.Wait()
	awaitVoters(t, n1, "n1", "n2")
	equal(t, "the queue", drain(t, channel(t, n1.URL()), "jobs"), "one two three")
}

func TestRotatingTheSecretWithoutDowntime(t *testing.T) {
	t.Parallel()
	c := harness.Start(t, harness.Config{Size: 3})
	retired, next := c.Secret, "the-next-secret-of-the-cluster"
	declare(t, channel(t, c.Nodes[0].URL()), "jobs", nil)

	var sent []string
	for round, secrets := range [][2]string{{retired, next}, {next, retired}, {next, ""}} {
		for i, n := range c.Nodes {
			ch := channel(t, c.Nodes[(i+1)%len(c.Nodes)].URL())
			equal(t, "the exit code", n.Terminate(), 0)
			// The other two are the majority now, so they must understand each other.
			sent = append(sent, fmt.Sprint(round, n.Name))
			send(t, ch, "jobs", sent[len(sent)-1])
			n.Env = []string{"WARREN_CLUSTER_SECRET=" + secrets[0], "WARREN_CLUSTER_SECRET_ALT=" + secrets[1]}
			n.Restart()
		}
	}
	equal(t, "the queue", drain(t, channel(t, c.Nodes[2].URL()), "jobs"), strings.Join(sent, " "))
	shell{t: t, stdin: "x"}.with("WARREN_CLUSTER_SECRET="+retired).fails("secret", "users", "reset-password", "guest", "--node", c.Nodes[0].ClusterAddr)
}

func TestTheLastNodeCannotBeRemoved(t *testing.T) {
	t.Parallel()
	status, reply, err := shared.Request(http.MethodDelete, "/api/cluster/nodes/"+shared.Name, "")
	must(t, err)
	equal(t, "the status", status, http.StatusBadRequest)
	contains(t, string(reply), "would leave no majority")
}
