package faults_test

import (
	"strings"
	"testing"

	"warren/test/harness"
	"warren/test/traffic"
)

const (
	formatMetric = "warren_format_version"
	risen        = "format has risen"
)

var holdFormat = []string{"--hold-format"}

func TestRollingUpgrade(t *testing.T) {
	needsUnix(t)
	cluster := start(t, 3, holdFormat...)
	c := connect(t, cluster.Nodes[0])
	c.Declare("kept", nil)
	c.Send("kept", "old format")

	// Starting with the followers puts a node that would rise in the lead while the last that
	// holds the format is down.
	order := append(cluster.Followers(), cluster.Leader())
	last := order[2]
	for _, node := range order {
		traffic.Unnoticed(t, cluster, node, func() {
			must(t, differs(node.Terminate(), 0))
			if node != last {
				node.Args = nil
			}
		})
	}
	must(t, differs(metric(t, last, formatMetric), 1))

	stream := traffic.StartStream(t, "across the rise", order[0], order[1])
	must(t, differs(last.Terminate(), 0))
	last.Args = nil
	last.Restart()
	for _, node := range cluster.Nodes {
		node.WaitMetric(formatMetric, 2)
	}
	stream.Flows()
	stream.Finish()
	order[0].WaitLogged(risen)

	last.Env = append(last.Env, "WARREN_HOLD_FORMAT=true")
	last.Restart()
	last.WaitLogged("--hold-format holds nothing back")
	connect(t, last).Holds("kept", "old format")
}

func TestFoundersStartAtTheLatestFormat(t *testing.T) {
	for name, size := range map[string]int{"alone": 1, "three": 3} {
		t.Run(name, func(t *testing.T) {
			for _, node := range start(t, size).Nodes {
				node.WaitLogged(`"ready for clients" format=2`)
				must(t, differs(strings.Contains(node.Output(), risen), false))
			}
		})
	}
}

func TestOneFounderHoldsTheFormatUntilItIsRemoved(t *testing.T) {
	t.Parallel()
	cluster := harness.New(t, harness.Config{Size: 3})
	first, holder := cluster.Nodes[0], cluster.Nodes[2]
	holder.Args = holdFormat
	cluster.Start()
	harness.Eventually(t, "the status to name the holder", func() error {
		return differs(strings.Contains(status(t, first), "1, held back by n3\n"), true)
	})
	contains(t, status(t, first), "up to 2\n", "up to 2, with --hold-format\n")
	for sample, want := range map[string]float64{
		`warren_member_format_allowed{member="n2"}`: 2, `warren_member_holds_format_back{member="n2"}`: 0,
		`warren_member_format_allowed{member="n3"}`: 1, `warren_member_holds_format_back{member="n3"}`: 1,
	} {
		first.WaitMetric(sample, want)
	}
	holder.Kill()
	first.WaitMetric(`warren_member_format_allowed{member="n3"}`, 0)
	must(t, differs(metric(t, first, formatMetric), 1))

	warren(t, "cluster", "remove", holder.Name, "--url", "http://guest:guest@"+first.HTTPAddr)
	first.WaitMetric(formatMetric, 2)
	must(t, differs(strings.Contains(status(t, first), "held back"), false))
}

// A node's epoch outlives its process for a moment, and says nothing of the build that comes next.
func TestAnEpochAloneDoesNotRaiseTheFormat(t *testing.T) {
	needsUnix(t)
	t.Parallel()
	cluster := harness.New(t, harness.Config{Size: 5})
	holder := cluster.Nodes[4]
	holder.Args = holdFormat
	cluster.Start()
	gone := cluster.Followers()[0]
	gone.Freeze()
	must(t, differs(holder.Terminate(), 0))
	holder.Args = nil
	holder.Restart()
	holder.WaitMetric(`warren_member_format_allowed{member="`+gone.Name+`"}`, 0)
	must(t, differs(metric(t, holder, formatMetric), 1))

	gone.Thaw()
	holder.WaitMetric(formatMetric, 2)
}
