package ui

import (
	"cmp"
	"fmt"
	"strings"

	"warren/fsm"
	"warren/fsm/access"
	"warren/fsm/refusal"
	"warren/fsm/view"
	"warren/node/apijson"
	"warren/node/definitions"
	"warren/node/manage"
	"warren/node/ui/chart"
	"warren/node/ui/form"
)

var allQueues = link{Label: "Queues", URL: "/queues"}

func queuesPage(r *request) (*page, error) {
	queues, err := listOf(r, "queue", r.actor.Queues)
	p := &page{template: "queues", Section: "Queues", Title: "Queues", Data: queues}
	p.offer(len(r.actor.VHostNames()) > 0, link{"Add queue", address("/queues/new", "vhost", queues.VHost), "primary"})
	return p, err
}

func (r *request) queue() (manage.Queue, error) { return r.actor.Queue(r.subject()) }

func queueLink(q manage.Queue) link { return link{Label: q.Name, URL: at("/queue", q.VHost, q.Name)} }

// queueHeading is shared by the tabs of a queue.
func (r *request) queueHeading(q manage.Queue) *page {
	to := func(path string) string { return at(path, q.VHost, q.Name) }
	p := &page{
		Section: "Queues", Title: q.Name, Parent: allQueues,
		Badges: badges("vhost "+q.VHost, q.Type, when(q.Durable, "durable"), when(q.AutoDelete, "auto-delete"),
			when(q.Owner != nil, "exclusive"), when(q.Parking, "parking queue")),
		Stats: []stat{
			{Label: "Ready", Value: count(q.Ready)},
			{Label: "Unacked", Value: count(q.Unacked)},
			{Label: "Delayed", Value: count(q.Delayed)},
			{Label: "Consumers", Value: count(q.Consumers)},
			{Label: "Published", Value: rate(q.Rates.Publish), Unit: "/s"},
			{Label: "Delivered", Value: rate(q.Rates.Deliver), Unit: "/s"},
		},
		Tabs: []link{{Label: "Summary", URL: to("/queue")}},
	}
	mayRead := r.actor.Allows(q.VHost, access.Read, q.Name)
	if mayRead && (q.Owner == nil || q.Owner.Client.User == r.actor.Name() || r.actor.IsAdministrator()) {
		p.Tabs = append(p.Tabs, link{Label: "Messages", URL: to("/queue/messages")})
	}
	if r.actor.Allows(q.VHost, access.Write, "") {
		p.Tabs = append(p.Tabs, link{Label: "Publish", URL: to("/queue/publish")})
	}
	p.offer(mayRead, link{Label: "Purge", URL: to("/queue/purge")})
	p.offer(r.actor.Allows(q.VHost, access.Configure, q.Name), link{"Delete", to("/queue/delete"), "danger"})
	return p
}

func when(condition bool, text string) string {
	if condition {
		return text
	}
	return ""
}

// badges returns the labels that are not empty.
func badges(labels ...string) (kept []string) {
	for _, label := range labels {
		if label != "" {
			kept = append(kept, label)
		}
	}
	return kept
}

// maxConsumerRows is the most consumers that the page of a queue or channel lists.
const maxConsumerRows = 100

type queueView struct {
	manage.Queue
	Charts       []chart.Chart
	ConsumerRows []view.Consumer
	Bindings     list[manage.Binding]
	Settings     settingsView
	Parked       manage.Queue // The parking queue that holds its lost messages, if there is one.
	BodyBytes    int64
	MayBind      bool
}

func queuePage(r *request) (*page, error) {
	q, err := r.queue()
	if err != nil {
		return nil, err
	}
	bindings, err := r.actor.BindingsTo(q.VHost, definitions.ToQueue, q.Name)
	if err != nil {
		return nil, err
	}
	v := queueView{
		Queue:        q,
		Charts:       r.trafficCharts(q.Meter, q.Rates),
		ConsumerRows: busiest(r.actor.QueueConsumers(q)),
		Settings:     settingsOf(q.VHost, q.Arguments, q.Policy),
		BodyBytes:    q.Bytes(),
		MayBind:      r.actor.Allows(q.VHost, access.Write, q.Name),
	}
	if v.Parked = q; !q.Parking {
		v.Parked, _ = r.actor.Queue(q.VHost, fsm.ParkingName(q.Name)) // Most queues have none.
	}
	v.Bindings, err = listOfRows(r, "binding", bindings, bindingText)
	return r.queueHeading(q).with("queue", v), err
}

func addQueue(r *request) (*dialog, error) {
	name, vhost := nameField(""), r.vhostField()
	kind := &form.Field{
		Name: "x-queue-type", Label: "Type", Kind: form.Select, Options: []string{"classic", "quorum"}, Blank: "The virtual host’s default",
		Help: "Both are replicated and have every feature. A quorum queue parks a message after 20 failed deliveries.",
	}
	durable := form.Tick("durable", "Durable", "Clients that declare this queue must say the same.", true)
	autoDelete := form.Tick("auto_delete", "Auto-delete", "Delete the queue when its last consumer leaves.", false)
	d := newDialog("Queues", allQueues, "Add a queue", "Add queue", name, vhost, kind, durable, autoDelete)
	arguments := d.askSettings(queueArguments(), "x-", nil)
	d.act = func() (notice, string, error) {
		table, err := arguments()
		if err != nil {
			return notice{}, "", err
		}
		created, err := r.actor.DeclareQueue(r.Context(), definitions.Queue{
			Name: name.Value, VHost: vhost.Value, Type: kind.Value,
			Durable: apijson.Flag(durable.On()), AutoDelete: apijson.Flag(autoDelete.On()), Arguments: table,
		})
		return declared("queue", name.Value, created), at("/queue", vhost.Value, name.Value), about("name", err)
	}
	return d, nil
}

func declared(kind, name string, created bool) notice {
	if created {
		return done("Added the %s %s.", kind, quote(name))
	}
	return done("The %s %s was already there, with the same settings.", kind, quote(name))
}

func deadLettersAmong(q manage.Queue) string {
	return when(q.DeadLetters > 0, fmt.Sprintf(" That includes %s waiting for room.", plural(q.DeadLetters, "dead letter")))
}

func purgeQueue(r *request) (*dialog, error) {
	q, err := r.queue()
	consequence := fmt.Sprintf("This destroys %s in %s, and cannot be undone.", plural(q.Messages()-q.Unacked, "message"), quote(q.Name))
	consequence += deadLettersAmong(q)
	if q.Unacked > 0 {
		consequence += fmt.Sprintf(" Consumers keep the %s that they hold.", count(q.Unacked))
	}
	d := confirmation("Queues", queueLink(q), "Purge this queue?", "Purge queue", consequence)
	d.act = func() (notice, string, error) {
		purged, err := r.actor.PurgeQueue(r.Context(), q.VHost, q.Name)
		return done("Purged %s.", plural(purged, "message")), d.Cancel, err
	}
	return d, err
}

func deleteQueue(r *request) (*dialog, error) {
	q, err := r.queue()
	consequence := fmt.Sprintf("This destroys %s with its bindings and %s, and cannot be undone.", quote(q.Name), plural(q.Messages(), "message"))
	consequence += deadLettersAmong(q)
	if q.Consumers > 0 {
		consequence += fmt.Sprintf(" It cancels %s.", plural(q.Consumers, "consumer"))
	}
	d := confirmation("Queues", queueLink(q), "Delete this queue?", "Delete queue", consequence)
	d.act = func() (notice, string, error) {
		_, err := r.actor.DeleteQueue(r.Context(), q.VHost, q.Name, false, false)
		return done("Deleted the queue %s.", quote(q.Name)), allQueues.URL, err
	}
	return d, err
}

func redriveQueue(r *request) (*dialog, error) {
	q, err := r.queue()
	limit := &form.Field{Name: "count", Label: "How many", Unit: "messages", Blank: "All", Help: "Taken from the head of the queue."}
	target := &form.Field{Name: "to", Label: "To queue", Blank: "The queue that each died in"}
	d := newDialog("Queues", queueLink(q), "Redrive messages", "Redrive", limit, target)
	d.Intro = fmt.Sprintf("%s holds %s. Those that move start again with no failed attempts.", quote(q.Name), plural(q.Ready, "ready message"))
	d.act = func() (notice, string, error) {
		most, err := limit.Int(0)
		if most < 1 && strings.TrimSpace(limit.Value) != "" {
			return notice{}, "", cmp.Or(err, refusal.Field("count", "enter at least 1, or nothing for all"))
		}
		result, err := r.actor.Redrive(r.Context(), q.VHost, q.Name, target.Value, int(most))
		return redriven(result), d.Cancel, about("to", err)
	}
	return d, err
}

func redriven(result fsm.Redriven) notice {
	n := done("Moved %s.", plural(result.Moved, "message"))
	for _, stayed := range []struct {
		count  uint64
		reason string
	}{
		{result.NoTarget, "there is no queue to go back to"},
		{result.Forbidden, "you may not write to the target"},
		{result.Full, "the target is full"},
	} {
		if stayed.count > 0 {
			n = warn("%s %s stayed: %s.", n.Text, count(stayed.count), stayed.reason)
		}
	}
	return n
}
