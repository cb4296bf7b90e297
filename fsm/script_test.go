package fsm

import (
	"bytes"
	"cmp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"google.golang.org/protobuf/proto"

	"warren/amqpwire"
	"warren/fsm/command"
	"warren/fsm/feature"
	"warren/proto/adminpb"
	"warren/proto/commandpb"
)

// script plays the nodes of a cluster from lines of text. testdata/README.md has the language.
type script struct {
	*world
	clients map[string]*client // Channels and connections, by name.
	names   map[Address]string
	handles command.Handle
}

type client struct {
	Address
	transaction   []byte
	transactional bool
}

func newScript(tb testing.TB, replicas int) *script { return newScriptAt(tb, replicas, feature.Latest) }

func newScriptAt(tb testing.TB, replicas int, version uint32) *script {
	s := &script{world: newWorld(tb, replicas), clients: make(map[string]*client), names: make(map[Address]string)}
	s.foundAt = version
	s.start("n1", true)
	s.start("n2", false)
	return s
}

// line is the words of a line, and apart from them its name=value pairs.
type line struct {
	words []string
	args  amqpwire.Table
}

func parseLine(text string) line {
	l := line{args: amqpwire.Table{}}
	for word := range strings.FieldsSeq(text) {
		if name, value, ok := strings.Cut(word, "="); ok {
			l.args[name] = parseValue(value)
		} else {
			l.words = append(l.words, word)
		}
	}
	return l
}

func parseValue(text string) any {
	if n, err := strconv.ParseInt(text, 10, 64); err == nil {
		return n
	}
	if f, err := strconv.ParseFloat(text, 64); err == nil {
		return f
	}
	switch text {
	case "true", "false":
		return text == "true"
	case "void":
		return nil
	}
	return strings.Trim(text, `"`)
}

func (l line) word(i int) string {
	if i >= len(l.words) || l.words[i] == "-" {
		return ""
	}
	return l.words[i]
}

func (l line) number(i int) int64 {
	n, _ := strconv.ParseInt(l.word(i), 10, 64)
	return n
}

func (l line) has(flag string) bool { return slices.Contains(l.words, flag) }

// take removes a pair that is no argument or header.
func take[T any](l line, name string) (T, bool) {
	value, ok := l.args[name].(T)
	delete(l.args, name)
	return value, ok
}

func (s *script) run(text string) {
	switch l := parseLine(text); l.word(0) {
	case "wait":
		s.wait(l.number(1))
	case "skip":
		s.now += l.number(1)
	case "tick":
		s.tick()
	case "again":
		s.apply(s.log.entries[len(s.log.entries)-1])
	case "restart":
		s.start(l.word(1), l.has("cold"))
	case "end":
		s.control(&commandpb.Control{Kind: &commandpb.Control_EndEpoch{EndEpoch: &commandpb.EndEpoch{Epoch: uint64(s.epochs[l.word(1)])}}})
	case "alarm":
		s.send(s.epochs["n1"], command.Command{Op: command.Alarm, Payload: []byte(l.word(1))}.Append(nil))
	case "effort":
		shrinkEffort(s.tb, int(l.number(1)))
	case "steps":
		shrinkSteps(s.tb, int(l.number(1)))
	case "memory", "disk":
		s.report(l)
	case "raise":
		s.control(&commandpb.Control{Kind: &commandpb.Control_RaiseVersion{RaiseVersion: &commandpb.RaiseVersion{Version: feature.Latest}}})
	case "redrive", "policy", "limit", "delete-vhost", "force-close", "import", "permit":
		request := s.newClient("admin", "n1")
		admin := s.adminCommand(l)
		if l.word(0) != "import" {
			s.send(request.Epoch, s.proto(command.Admin, request.Handle, admin))
			return
		}
		commands, _ := command.AppendPut(nil, request.Handle, admin.GetPut(), fullEffort.steps/4+1)
		s.send(request.Epoch, commands)
	default:
		c := s.channel(l.word(0))
		if commands := s.commands(c, l); commands != nil {
			s.send(c.Epoch, commands)
		}
	}
}

// report gives a node so many KiB of memory for the state, or of room on its disk.
func (s *script) report(l line) {
	node, _ := take[string](l, "node")
	epoch := s.epochs[cmp.Or(node, "n1")]
	report := &commandpb.Resources{Memory: unbounded, DiskUntil: unbounded, Voters: []string{"n1", "n2"}}
	if l.word(0) == "memory" {
		report.Memory = l.number(1) << 10
	} else {
		report.DiskUntil = s.machine().Usage().Written + l.number(1)<<10
	}
	report.MemoryNow = report.Memory
	if now, lowered := take[int64](l, "now"); lowered {
		report.MemoryNow = now << 10
	}
	if voter, only := take[string](l, "voter"); only {
		report.Voters = []string{voter}
	}
	s.send(epoch, s.proto(command.Resources, 0, report))
}

// imported returns an exchange with so many queues bound to it, all named after it.
func imported(vhost, name, kind string, queues int) *adminpb.Definitions {
	d := &adminpb.Definitions{Exchanges: []*adminpb.Exchange{{Vhost: vhost, Name: name, Type: kind, Durable: true}}}
	for i := range queues {
		queue := name + strconv.Itoa(i)
		d.Queues = append(d.Queues, &adminpb.Queue{Vhost: vhost, Name: queue, Durable: true})
		d.Bindings = append(d.Bindings, &adminpb.Binding{Vhost: vhost, Source: name, Destination: queue, RoutingKey: "1"})
	}
	return d
}

func (s *script) adminCommand(l line) *adminpb.Command {
	put := new(adminpb.Definitions)
	switch l.word(0) {
	case "redrive":
		to, _ := take[string](l, "to")
		count, _ := take[int64](l, "count")
		return &adminpb.Command{Kind: &adminpb.Command_Redrive{Redrive: &adminpb.Redrive{
			Vhost: "/", Queue: []byte(l.word(1)), To: []byte(to), Count: uint64(count), User: "guest",
		}}}
	case "delete-vhost":
		return &adminpb.Command{Kind: &adminpb.Command_Remove{Remove: &adminpb.Definitions{Vhosts: []*adminpb.VHost{{Name: "/"}}}}}
	case "force-close":
		c := s.connection(l.word(1))
		return &adminpb.Command{Kind: &adminpb.Command_CloseConnections{CloseConnections: &adminpb.CloseConnections{
			Connections: []*adminpb.CloseConnections_Address{{Epoch: uint64(c.Epoch), Handle: uint64(c.Handle)}}, Reason: "go away",
		}}}
	case "import":
		put = imported("/", l.word(1), l.word(2), int(l.number(3)))
		if l.has("broken") {
			put.Bindings = append(put.Bindings, &adminpb.Binding{Vhost: "/", Source: l.word(1), Destination: "missing"})
		}
	case "permit":
		put.Permissions = []*adminpb.Permission{{User: "guest", Vhost: "/", Configure: l.word(1), Write: l.word(1), Read: l.word(1)}}
	case "policy":
		put.Policies = []*adminpb.Policy{{
			Vhost: "/", Name: l.word(1), Pattern: l.word(2), ApplyTo: "all", Operator: l.has("operator"),
			Definition: amqpwire.AppendTable(nil, l.args),
		}}
	case "limit":
		if limit := []*adminpb.Limit{{Owner: l.word(1), Name: l.word(2), Value: l.number(3)}}; l.word(1) == "/" {
			put.VhostLimits = limit
		} else {
			put.UserLimits = limit
		}
	}
	return &adminpb.Command{Kind: &adminpb.Command_Put{Put: put}}
}

func (s *script) proto(op command.Op, h command.Handle, m proto.Message) []byte {
	encoded, err := command.AppendProto(nil, op, h, m)
	if err != nil {
		s.tb.Fatal(err)
	}
	return encoded
}

func (s *script) newClient(name, node string) *client {
	s.handles++
	c := &client{Address: Address{s.epochs[node], s.handles}}
	s.clients[name], s.names[c.Address] = c, name
	return c
}

// nodeOf returns "n2" for "n2/a.1".
func nodeOf(name string) string {
	if node, _, ok := strings.Cut(name, "/"); ok {
		return node
	}
	return "n1"
}

func (s *script) live(name string) *client {
	if c := s.clients[name]; c != nil && c.Epoch == s.epochs[nodeOf(name)] {
		return c
	}
	return nil
}

func (s *script) connection(channel string) *client {
	name, _, _ := strings.Cut(channel, ".")
	c := s.live(name + ".*")
	if c == nil {
		c = s.newClient(name+".*", nodeOf(name))
		info := &commandpb.Connection{Vhost: "/", User: "guest", LiveQos: strings.HasSuffix(name, "celery")}
		if strings.HasSuffix(name, "narrow") {
			info.FrameMax = amqpwire.FrameMinSize
		}
		s.send(c.Epoch, s.proto(command.OpenConnection, c.Handle, info))
	}
	return c
}

// channel opens a channel, and its connection, when it is first used.
func (s *script) channel(name string) *client {
	c := s.live(name)
	if c == nil {
		conn := s.connection(name)
		c = s.newClient(name, nodeOf(name))
		s.send(c.Epoch, s.proto(command.OpenChannel, c.Handle, &commandpb.Channel{Connection: uint64(conn.Handle), Number: 1}))
	}
	return c
}

// commands returns nil for what a transaction holds back.
func (s *script) commands(c *client, l line) (commands []byte) {
	switch l.word(1) {
	case "written":
		return command.AppendNumber(nil, command.Written, c.Handle, uint64(l.number(2)))
	case "close":
		delete(s.clients, l.word(0))
		written, ok := take[int64](l, "written")
		if !ok {
			written = -1
		}
		return command.AppendNumber(nil, command.CloseChannel, c.Handle, uint64(written))
	case "abandon":
		return command.Command{Op: command.Abandon, Handle: s.connection(l.word(0)).Handle}.Append(nil)
	case "disconnect":
		conn := s.connection(l.word(0))
		for name := range s.clients {
			if prefix, _, _ := strings.Cut(name, "."); prefix+".*" == s.names[conn.Address] {
				delete(s.clients, name)
			}
		}
		return command.Command{Op: command.CloseConnection, Handle: conn.Handle}.Append(nil)
	case "commit":
		early := command.Prefix(c.transaction, len(c.transaction)/2)
		if s.version() == 1 || len(early) == 0 {
			early = nil
		} else {
			commands = command.Command{Op: command.Publishes, Handle: c.Handle, Payload: early}.Append(nil)
		}
		commands, c.transaction = command.Command{Op: command.Transaction, Handle: c.Handle, Payload: c.transaction[len(early):]}.Append(commands), nil
		return commands
	case "rollback":
		c.transaction = nil
	case "tx":
		c.transactional = true
	}
	if l.word(1) == "publish" {
		commands = publishes(c.Handle, l)
	} else {
		var flags command.Flags
		if l.has("named-by-node") {
			flags = command.NamedByNode
		}
		commands = command.AppendMethod(nil, c.Handle, flags, s.method(l))
	}
	if c.transactional && l.word(1) == "publish" {
		c.transaction = append(c.transaction, commands...)
		return nil
	}
	return commands
}

func publishes(channel command.Handle, l line) (commands []byte) {
	m := command.Message{Exchange: []byte(l.word(2)), RoutingKey: []byte(l.word(3))}
	var p amqpwire.Properties
	if priority, ok := take[int64](l, "priority"); ok {
		p.Flags, p.Priority = p.Flags|amqpwire.HasPriority, uint8(priority)
	}
	if ttl, ok := take[int64](l, "expiration"); ok {
		p.Flags, p.Expiration = p.Flags|amqpwire.HasExpiration, strconv.AppendInt(nil, ttl, 10)
	}
	if id, ok := take[string](l, "id"); ok {
		p.Flags, p.MessageID = p.Flags|amqpwire.HasMessageID, []byte(id)
	}
	if key, ok := take[string](l, "cc"); ok {
		m.MoreKeys, l.args["CC"] = m.MoreKeys.With([]byte(key)), []any{key}
	}
	if key, ok := take[string](l, "bcc"); ok {
		m.MoreKeys = m.MoreKeys.With([]byte(key))
	}
	if queue, ok := take[string](l, "died-in"); ok {
		l.args["x-death"] = []any{amqpwire.Table{"queue": queue}}
	}
	if size, ok := take[int64](l, "padding"); ok {
		l.args["padding"] = strings.Repeat("p", int(size))
	}
	size, _ := take[int64](l, "size")
	times, _ := take[int64](l, "times")
	if len(l.args) > 0 {
		p.Flags, p.Headers = p.Flags|amqpwire.HasHeaders, amqpwire.AppendTable(nil, l.args)
	}
	m.Properties = p.Append(nil)
	var flags command.Flags
	if l.has("mandatory") {
		flags = command.Mandatory
	}
	for body := range strings.SplitSeq(l.word(4), ",") {
		body += strings.Repeat(".", max(int(size)-len(body), 0))
		commands = append(command.AppendPublish(commands, channel, flags, &m, len(body)), body...)
	}
	return bytes.Repeat(commands, int(max(times, 1)))
}

func (s *script) method(l line) amqpwire.Method {
	a, b, key, tag, noWait := l.word(2), l.word(3), l.word(4), uint64(l.number(2)), l.has("no-wait")
	passive, durable, autoDelete := l.has("passive"), l.has("durable"), l.has("auto-delete")
	method := map[string]amqpwire.Method{
		"queue": &amqpwire.QueueDeclare{
			Queue: a, Passive: passive, Durable: durable, Exclusive: l.has("exclusive"), AutoDelete: autoDelete, NoWait: noWait, Arguments: l.args,
		},
		"exchange": &amqpwire.ExchangeDeclare{
			Exchange: a, Type: b, Passive: passive, Durable: durable, AutoDelete: autoDelete, Internal: l.has("internal"), NoWait: noWait, Arguments: l.args,
		},
		"consume": &amqpwire.BasicConsume{
			Queue: a, ConsumerTag: cmp.Or(b, "c"), NoAck: l.has("auto-ack"), Exclusive: l.has("exclusive"), NoWait: noWait, Arguments: l.args,
		},
		"delete":          &amqpwire.QueueDelete{Queue: a, IfUnused: l.has("if-unused"), IfEmpty: l.has("if-empty"), NoWait: noWait},
		"purge":           &amqpwire.QueuePurge{Queue: a, NoWait: noWait},
		"delete-exchange": &amqpwire.ExchangeDelete{Exchange: a, IfUnused: l.has("if-unused"), NoWait: noWait},
		"bind":            &amqpwire.QueueBind{Exchange: a, Queue: b, RoutingKey: key, NoWait: noWait, Arguments: l.args},
		"unbind":          &amqpwire.QueueUnbind{Exchange: a, Queue: b, RoutingKey: key, Arguments: l.args},
		"bind-exchange":   &amqpwire.ExchangeBind{Source: a, Destination: b, RoutingKey: key, NoWait: noWait, Arguments: l.args},
		"unbind-exchange": &amqpwire.ExchangeUnbind{Source: a, Destination: b, RoutingKey: key, NoWait: noWait, Arguments: l.args},
		"qos":             &amqpwire.BasicQos{PrefetchCount: uint16(tag), Global: l.has("global")},
		"cancel":          &amqpwire.BasicCancel{ConsumerTag: a, NoWait: noWait},
		"get":             &amqpwire.BasicGet{Queue: a, NoAck: l.has("auto-ack")},
		"ack":             &amqpwire.BasicAck{DeliveryTag: tag, Multiple: l.has("multiple")},
		"nack":            &amqpwire.BasicNack{DeliveryTag: tag, Multiple: l.has("multiple"), Requeue: l.has("requeue")},
		"reject":          &amqpwire.BasicReject{DeliveryTag: tag, Requeue: l.has("requeue")},
		"recover":         &amqpwire.BasicRecover{Requeue: true},
		"confirm":         &amqpwire.ConfirmSelect{NoWait: noWait},
		"tx":              &amqpwire.TxSelect{},
		"rollback":        &amqpwire.TxRollback{},
	}[l.word(1)]
	if method == nil {
		s.tb.Fatalf("no verb %q", l.word(1))
	}
	return method
}
