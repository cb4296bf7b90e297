package faults_test

import (
	"errors"
	"testing"
	"time"

	"warren/cluster/storage/disk/disktest"
	"warren/test/harness"
	"warren/test/traffic"
)

// startFaulty starts nodes whose disks can be given faults.
func startFaulty(t *testing.T, size int, env ...string) *harness.Cluster {
	cluster := newRigged(t, size)
	for _, n := range cluster.Nodes {
		n.Env = append(append(n.Env, env...), "RIG_FAULTY="+n.DataDir)
	}
	cluster.Start()
	return cluster
}

func awaitSick(t *testing.T, node *harness.Node) {
	t.Helper()
	node.WaitMetric("warren_disk_sick", 1)
	node.WaitLogged("disk is sick")
	if node.Ready() == nil {
		t.Errorf("%s is ready", node.Name)
	}
}

func TestTheOthersGoOnWithoutASickDisk(t *testing.T) {
	t.Parallel()
	follower := func(c *harness.Cluster) *harness.Node { return c.Followers()[0] }
	for name, c := range map[string]struct {
		pick  func(*harness.Cluster) *harness.Node
		fault disktest.Fault
	}{
		"a leader's syncs hang":     {(*harness.Cluster).Leader, disktest.HungSyncs},
		"a leader's writes hang":    {(*harness.Cluster).Leader, disktest.HungWrites},
		"a leader's syncs are slow": {(*harness.Cluster).Leader, disktest.SlowSyncs},
		"a follower's syncs hang":   {follower, disktest.HungSyncs},
	} {
		t.Run(name, func(t *testing.T) {
			cluster := startFaulty(t, 3)
			victim := c.pick(cluster)
			others, holder := traffic.Others(cluster, victim), connect(t, victim)
			holder.Declare("jobs", nil)
			holder.Send("jobs", "held")
			holder.Receive(holder.Subscribe("jobs"), "held", false)
			stream := traffic.StartStream(t, "beside it", others[0], others[1])
			stream.Flows()

			must(t, c.fault.Inflict(victim.DataDir))
			awaitSick(t, victim)
			stream.Flows()
			stream.Finish()
			victim.WaitMetric("warren_leader", 0)
			if c.fault != disktest.SlowSyncs {
				contains(t, others[0].Call("GET", "/api/nodes/"+victim.Name, ""), "has hung for")
				forcedOut(t, holder)
				heir := connect(t, others[0])
				heir.Receive(heir.Subscribe("jobs"), "held", true)
			}

			must(t, disktest.None.Inflict(victim.DataDir))
			victim.WaitReady()
			connect(t, victim).Send("jobs", "again")
		})
	}
}

func TestALoneNodeWhoseReadHangsIsUnreadyAndThenStops(t *testing.T) {
	cluster := startFaulty(t, 1, "RIG_STALL=5s")
	node := cluster.Nodes[0]
	c := connect(t, node)
	c.Declare("backlog", nil)
	must(t, disktest.HungReads.Inflict(node.DataDir))
	c.Send("backlog", backlog[:15]...)
	_, err := c.Consume("backlog", "", false, false, false, true, nil) // The answer would wait behind a body.
	must(t, err)
	awaitSick(t, node)
	_ = next(t, "the node to close its client", c.Closed) // The reason would wait behind a body too.
	must(t, differs(node.Wait(), 1))
	contains(t, node.Stderr(), "has not answered for 5s: a read of")
}

func TestTheLastScrubIsInTheMetrics(t *testing.T) {
	const name = "warren_scrub_completed_timestamp_seconds"
	began := time.Now().Unix()
	cluster := startFaulty(t, 1, "RIG_SCRUB=10ms")
	node := cluster.Nodes[0]
	harness.Eventually(t, "a pass to end", func() error {
		if metric(t, node, name) < float64(began) {
			return errors.New("none has")
		}
		return nil
	})
}
