package httpapi

import (
	"strings"

	"warren/fsm/refusal"
	"warren/node/apijson"
	"warren/node/definitions"
	"warren/node/manage"
)

type queue struct {
	definitions.Queue
	Exclusive bool            `json:"exclusive"`
	Owner     *connectionName `json:"owner_pid_details,omitempty"`
	State     string          `json:"state"`
	replicas

	Policy           string        `json:"policy,omitempty"`
	OperatorPolicy   string        `json:"operator_policy,omitempty"`
	PolicyDefinition apijson.Table `json:"effective_policy_definition"`
	DeliveryLimit    *int64        `json:"delivery_limit,omitempty"`

	lengths
	Bytes           int64          `json:"message_bytes"`
	ReadyBytes      int64          `json:"message_bytes_ready"`
	UnackedBytes    int64          `json:"message_bytes_unacknowledged"`
	DeadLetterBytes int64          `json:"message_bytes_dlx"`
	Stats           map[string]any `json:"message_stats,omitempty"`

	Consumers       int        `json:"consumers"`
	ConsumerDetails []consumer `json:"consumer_details,omitzero"`
	ActiveConsumer  string     `json:"single_active_consumer_tag,omitempty"`
}

// replicas says where a queue lives, which is the same for all.
type replicas struct {
	Node    string   `json:"node"`
	Leader  string   `json:"leader"`
	Members []string `json:"members"`
	Online  []string `json:"online"`
}

func (r *request) replicas() replicas {
	where := replicas{Node: r.service.NodeName(), Members: []string{}, Online: []string{}}
	for _, m := range r.service.Members() {
		where.Members = append(where.Members, m.Name)
		if m.Alive() {
			where.Online = append(where.Online, m.Name)
		}
		if m.Leader {
			where.Node, where.Leader = m.Name, m.Name
		}
	}
	return where
}

func (r *request) describeQueue(q manage.Queue, where replicas) queue {
	d := queue{
		Queue:            manage.QueueDeclaration(&q.Queue),
		Exclusive:        q.Owner != nil,
		State:            "running",
		replicas:         where,
		PolicyDefinition: apijson.Table(q.Policy.Definition()),
		lengths:          r.lengths(&q.Meter, q.Rates),
		Bytes:            q.Bytes(),
		ReadyBytes:       q.ReadyBytes,
		UnackedBytes:     q.UnackedBytes,
		DeadLetterBytes:  q.DeadLetterBytes,
		Stats:            r.messageStats(&q.Meter, q.Rates, queueCounters),
		Consumers:        q.Consumers,
	}
	d.Policy, d.OperatorPolicy = q.Policy.Names()
	if where.Leader == "" {
		d.State = "minority"
	}
	if q.Owner != nil {
		d.Owner = new(nameConnection(q.Owner))
	}
	if q.DeliveryLimit >= 0 {
		d.DeliveryLimit = new(q.DeliveryLimit)
	}
	return d
}

func listQueues(r *request) (any, error) {
	where := r.replicas()
	return paged(r, r.Queues, func(q manage.Queue) queue { return r.describeQueue(q, where) })
}

func getQueue(r *request) (any, error) {
	q, err := r.Queue(r.vhost(), r.path("name"))
	if refusal.Is(err, refusal.NotFound) && strings.Contains(r.http.URL.EscapedPath(), "+") {
		// KEDA escapes a path as if it were a query.
		q, err = r.Queue(strings.ReplaceAll(r.vhost(), "+", " "), strings.ReplaceAll(r.path("name"), "+", " "))
	}
	if err != nil {
		return nil, err
	}
	d := r.describeQueue(q, r.replicas())
	consumers := r.QueueConsumers(q)
	d.ConsumerDetails = definitions.Each(consumers, describeConsumer)
	for _, c := range consumers {
		if c.SingleActive && c.Active {
			d.ActiveConsumer = c.Tag
		}
	}
	return r.one(d, nil)
}

func putQueue(r *request) (any, error) {
	q := definitions.Queue{Durable: true}
	if err := r.decode(&q); err != nil {
		return nil, err
	}
	q.VHost, q.Name = r.vhost(), r.path("name")
	return stored(r.DeclareQueue(r.ctx(), q))
}

func deleteQueue(r *request) (any, error) {
	_, err := r.DeleteQueue(r.ctx(), r.vhost(), r.path("name"), r.flag("if-empty"), r.flag("if-unused"))
	return done(err)
}

func purgeQueue(r *request) (any, error) {
	_, err := r.PurgeQueue(r.ctx(), r.vhost(), r.path("name"))
	return done(err)
}
