package manage

import (
	"warren/fsm"
	"warren/fsm/view"
)

// Census sums up the cluster and names nothing in it, so it needs no login.
type Census struct {
	Counters fsm.Counters
	// AllQueues has the sums of the queues' depths, bytes and consumers.
	AllQueues view.Queue
	Parked    int64 // Messages in parking queues.
	Delayed   int64 // Messages that wait for a retry, or in an exchange for their x-delay.

	Queues, Connections, Channels int
	Blocked                       map[string]int // Connections, by the Cause of their fsm.Blockage.
}

// Census reads every connection, queue and exchange, in short holds of the replica.
func (s *Service) Census() Census {
	c := Census{Blocked: map[string]int{}}
	var vhosts []string
	for _, v := range s.replica.Access().VHosts() {
		vhosts = append(vhosts, v.Name)
	}
	s.replica.View(func(m *fsm.Machine) { c.Counters = m.Counters() })
	connections := list(s, (*fsm.Machine).Connections)
	c.Connections, c.Channels = connections.count, list(s, (*fsm.Machine).Channels).count
	for _, conn := range connections.All() {
		if conn.BlockCause != "" {
			c.Blocked[conn.BlockCause]++
		}
	}
	for _, q := range s.queues(vhosts).All() {
		c.Queues++
		c.AllQueues.AddDepth(q.Depth)
		c.AllQueues.Consumers += q.Consumers
		c.AllQueues.ReadyBytes += q.ReadyBytes
		c.AllQueues.UnackedBytes += q.UnackedBytes
		c.AllQueues.DelayedBytes += q.DelayedBytes
		c.AllQueues.DeadLetterBytes += q.DeadLetterBytes
		if q.Parking {
			c.Parked += q.Messages()
		}
	}
	c.Delayed = c.AllQueues.Delayed
	for _, e := range s.exchanges(vhosts).All() {
		c.Delayed += e.Delayed
	}
	return c
}
