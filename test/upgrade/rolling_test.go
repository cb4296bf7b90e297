//go:build upgrade

package upgrade

import (
	"fmt"
	"strings"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"warren/test/harness"
	"warren/test/traffic"
)

func TestALoadedClusterRollsForwardBackAndForward(t *testing.T) {
	t.Parallel()
	r := &rollout{t: t, Cluster: found(t, released, released, released)}
	leader, followers := r.Leader(), r.Followers()
	first, second := followers[0], followers[1]
	r.stockUp(leader)

	r.replace(first, func() { r.returnBySnapshot(first, current) })
	r.stockUp(first)
	r.replace(leader, func() { current.restart(leader) })
	staysAtFirstFormat(t, r.Cluster)
	r.replace(second, func() { holding.restart(second) })
	r.stockUp(second)
	staysAtFirstFormat(t, r.Cluster)

	r.replace(first, func() { r.returnBySnapshot(first, released) })
	r.stockUp(first)
	r.replace(second, func() { current.restart(second) })
	staysAtFirstFormat(t, r.Cluster)

	r.replace(first, func() {
		current.restart(first)
		risesToSecondFormat(r.Cluster)
	})
	r.stockUp(first)

	r.Kill()
	r.Start()
	for _, node := range r.Nodes {
		whole(t, node, r.stocks...)
	}
	for _, backlog := range r.backlogs {
		backlog.Survived(first)
	}
}

// rollout is a cluster whose nodes are being replaced, and all that it must keep.
type rollout struct {
	*harness.Cluster
	t        *testing.T
	stocks   []*stock
	backlogs []*traffic.Stream
}

func (r *rollout) stockUp(through *harness.Node) {
	r.stocks = append(r.stocks, newStock(r.t, through, fmt.Sprint("stock", len(r.stocks))))
}

// replace stops a node in the middle of a stream of publishes, and has bringBack start it. The
// clients of the other two must notice nothing: no nack, duplicate, reordering or disconnection.
func (r *rollout) replace(node *harness.Node, bringBack func()) {
	t, step, others := r.t, len(r.backlogs), traffic.Others(r.Cluster, node)
	streams := []*traffic.Stream{
		traffic.StartStream(t, fmt.Sprint("there", step), others[0], others[1]),
		traffic.StartStream(t, fmt.Sprint("back", step), others[1], others[0]),
	}
	backlog := traffic.StartStream(t, fmt.Sprint("backlog", step), node, nil)
	backlog.Reaches(&backlog.Confirmed, 10*traffic.Window)
	r.backlogs = append(r.backlogs, backlog)

	stop(t, node)
	bringBack()

	streams = append(streams,
		traffic.StartStream(t, fmt.Sprint("from", step), node, others[0]),
		traffic.StartStream(t, fmt.Sprint("to", step), others[1], node))
	for _, s := range streams {
		s.Flows()
	}
	for _, s := range streams {
		s.Finish()
	}
	whole(t, node, r.stocks...)
}

// returnBySnapshot starts a stopped node as a build that no other node runs, once the leader has
// dropped the entries that it lacks.
func (r *rollout) returnBySnapshot(node *harness.Node, b build) {
	t := r.t
	for _, other := range traffic.Others(r.Cluster, node) {
		if other.Binary == b.binary {
			t.Fatalf("the snapshot could come from %s, which is of the same build", other.Name)
		}
	}
	// Nothing shows when the leader lets go of the log, so each try outruns the node by more.
	for _, mebibytes := range []int{384, 768, 1536} {
		awaitAbsence(r.Cluster, node)
		r.stockUp(r.Leader()) // The node will know of this one only from the snapshot.
		r.outrun(mebibytes)
		if b.restart(node); strings.Contains(node.Output(), "receiving a snapshot from the leader") {
			return
		}
		stop(t, node)
	}
	t.Fatalf("%s always caught up without a snapshot", node.Name)
}

// outrun fills the log with messages that no queue takes.
func (r *rollout) outrun(mebibytes int) {
	c, ballast := connect(r.t, r.Leader()), amqp.Publishing{Body: make([]byte, 1<<20)}
	for range mebibytes {
		c.PublishConfirmed("", "nowhere", ballast)
	}
}
