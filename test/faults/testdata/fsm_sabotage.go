package fsm

import "os"

// sabotage corrupts the state once, in the way that the file RIG_SABOTAGE names.
func (m *Machine) sabotage() {
	file := os.Getenv("RIG_SABOTAGE")
	way, err := os.ReadFile(file)
	if err != nil || len(way) == 0 || os.Remove(file) != nil {
		return
	}
	v := m.vhosts.Get("/")
	switch string(way) {
	case "counter":
		m.counters[Acked]++
	case "another counter":
		m.counters[Routed]++
	case "queue":
		v.queues.Get("kept").autoDelete = true
	case "message":
		ready := &v.queues.Get("kept").ready
		first := ready.PopFirst()
		first.Marks = first.Marks.Returned()
		ready.Add(&first)
	case "binding":
		(*v.exchanges.Get("amq.direct").bindings.First()).key = "another"
	case "channel":
		for e := range m.epochs.All() {
			for ch := range e.channels.All() {
				ch.prefetch++
			}
		}
	default:
		panic("no such sabotage: " + string(way))
	}
}
