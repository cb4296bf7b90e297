package definitions

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"warren/fsm/policy"
	"warren/fsm/refusal"
	"warren/node/apijson"
	"warren/proto/adminpb"
)

// MaxSize is the size of the largest file that is imported.
const MaxSize = 64 << 20

// Import is a file that has been read.
type Import struct {
	Definitions *adminpb.Definitions
	// Warnings has a sentence for each thing in the file that Warren will not run.
	Warnings []string
}

// Parse reads an export of RabbitMQ 3 or 4, or of Warren. If vhost is not empty, every entry
// goes into that virtual host. Its errors are refusals.
func Parse(data []byte, vhost string) (*Import, error) {
	if len(data) > MaxSize {
		return nil, refusal.Field("", "definitions may be at most %d MiB", MaxSize>>20)
	}
	p := parser{Import: Import{Definitions: new(adminpb.Definitions)}, vhost: vhost, skipped: map[resource]bool{}}
	if err := Decode(data, &p.sections); err != nil {
		return nil, err
	}
	count := len(p.sections)
	if vhost == "" {
		section(&p, "vhosts", VHost{}, p.addVHost)
		section(&p, "users", User{}, p.addUser)
		section(&p, "permissions", Permission{}, p.addPermission)
		section(&p, "topic_permissions", TopicPermission{}, p.addTopicPermission)
		section(&p, "global_parameters", GlobalParameter{}, p.addGlobalParameter)
	}
	section(&p, "parameters", Parameter{}, p.addParameter)
	section(&p, "policies", Policy{}, p.addPolicy)
	section(&p, "exchanges", Exchange{Durable: true}, p.addExchange)
	section(&p, "queues", Queue{Durable: true}, p.addQueue)
	section(&p, "bindings", Binding{}, p.addBinding)
	if p.err != nil {
		return nil, p.err
	}
	if len(p.sections) == count {
		return nil, refusal.Field("", "these are not definitions: found no list such as queues, exchanges or users")
	}
	p.reportUnread()
	return &p.Import, nil
}

// Explain returns err with the entry that it refuses, if it has one, at the start of its text.
func Explain(err error) error {
	refused, ok := errors.AsType[*refusal.Error](err)
	if !ok || refused.Entry == "" {
		return err
	}
	return refusal.Field("", "%s: %s; nothing was imported", refused.Entry, refused.Text)
}

type parser struct {
	Import
	vhost    string
	sections map[string]Span // Those not yet read.
	skipped  map[resource]bool
	err      error
}

type resource struct{ kind, vhost, name string }

func (r resource) String() string {
	return fmt.Sprintf("%s '%s' in vhost '%s'", r.kind, r.name, r.vhost)
}

// section reads one list, each entry on top of the defaults.
func section[T any](p *parser, name string, defaults T, add func(T) error) {
	raw, present := p.sections[name]
	if !present || p.err != nil {
		return
	}
	delete(p.sections, name)
	var entries []Span
	if err := apijson.Unmarshal(raw, &entries); err != nil {
		p.err = refusal.In(err, "%s", name)
		return
	}
	for i, encoded := range entries {
		entry := defaults
		err := apijson.Unmarshal(encoded, &entry)
		if err == nil {
			err = add(entry)
		}
		if err != nil {
			p.err = refusal.In(err, "entry %d of %s%s", i+1, name, nameOf(encoded))
			return
		}
	}
}

func nameOf(entry Span) string {
	var named struct{ Name string }
	if json.Unmarshal(entry, &named) != nil || named.Name == "" {
		return ""
	}
	return fmt.Sprintf(" ('%s')", named.Name)
}

func (p *parser) warn(format string, args ...any) {
	p.Warnings = append(p.Warnings, fmt.Sprintf(format, args...))
}

func (p *parser) skip(r resource, reason string) {
	p.skipped[r] = true
	p.warn("%s was left out: %s", r, reason)
}

// reportUnread warns of lists. The other keys of an export only describe it.
func (p *parser) reportUnread() {
	for _, name := range slices.Sorted(maps.Keys(p.sections)) {
		var entries []Span
		if raw := p.sections[name]; bytes.HasPrefix(raw, []byte("[")) && json.Unmarshal(raw, &entries) == nil && len(entries) > 0 {
			p.warn("the list '%s' was left out: it is not part of this kind of import", name)
		}
	}
}

// place settles an entry's virtual host.
func (p *parser) place(vhost *string) error {
	if *vhost = cmp.Or(p.vhost, *vhost); *vhost == "" {
		return refusal.Field("vhost", "'vhost' is missing; import the export of one virtual host into a virtual host")
	}
	return nil
}

func (p *parser) addVHost(entry VHost) error {
	v := entry.Proto()
	if v.DefaultQueueType == "stream" {
		v.DefaultQueueType = ""
		p.warn("the default queue type of vhost '%s' was left out: Warren has no streams", v.Name)
	}
	p.Definitions.Vhosts = append(p.Definitions.Vhosts, v)
	return nil
}

func (p *parser) addUser(entry User) error {
	u, err := entry.Proto()
	if err != nil {
		return err
	}
	p.Definitions.Users = append(p.Definitions.Users, u)
	return appendLimits(&p.Definitions.UserLimits, u.Name, entry.Limits)
}

func (p *parser) addPermission(entry Permission) error {
	p.Definitions.Permissions = append(p.Definitions.Permissions, entry.Proto())
	return nil
}

func (p *parser) addTopicPermission(entry TopicPermission) error {
	p.Definitions.TopicPermissions = append(p.Definitions.TopicPermissions, entry.Proto())
	return nil
}

func (p *parser) addGlobalParameter(entry GlobalParameter) error {
	// The ID belongs to the cluster that made the export. RabbitMQ does not import it either.
	if entry.Name != "internal_cluster_id" {
		p.Definitions.GlobalParameters = append(p.Definitions.GlobalParameters, entry.Proto())
	}
	return nil
}

func (p *parser) addParameter(entry Parameter) error {
	if err := p.place(&entry.VHost); err != nil {
		return err
	}
	if !entry.Supported() {
		p.skip(resource{entry.Component, entry.VHost, entry.Name}, "Warren has no such component")
		return nil
	}
	return entry.AddTo(p.Definitions)
}

func (p *parser) addPolicy(entry Policy) error {
	if err := p.place(&entry.VHost); err != nil {
		return err
	}
	for _, key := range slices.Sorted(maps.Keys(entry.Definition)) {
		if feature := policy.Lacks(key); feature != "" {
			p.warn("'%s' of %s has no effect: Warren has no %s", key, resource{"policy", entry.VHost, entry.Name}, feature)
		}
	}
	p.Definitions.Policies = append(p.Definitions.Policies, entry.Proto(false))
	return nil
}

// ExchangeTypes lists the types of exchange that Warren has.
var ExchangeTypes = []string{"direct", "fanout", "headers", "topic", "x-consistent-hash", "x-delayed-message"}

// Reserved reports whether a name is one that only the broker gives.
func Reserved(name string) bool { return strings.HasPrefix(name, "amq.") }

func (p *parser) addExchange(entry Exchange) error {
	if err := p.place(&entry.VHost); err != nil {
		return err
	}
	switch {
	case entry.Name == "" || Reserved(entry.Name): // Every virtual host has these already.
	case strings.HasPrefix(entry.Type, "x-") && !slices.Contains(ExchangeTypes, entry.Type):
		p.skip(resource{ToExchange, entry.VHost, entry.Name}, fmt.Sprintf("Warren has no exchange type '%s'", entry.Type))
	default:
		p.Definitions.Exchanges = append(p.Definitions.Exchanges, entry.Proto())
	}
	return nil
}

func (p *parser) addQueue(entry Queue) error {
	if err := p.place(&entry.VHost); err != nil {
		return err
	}
	switch queue := (resource{ToQueue, entry.VHost, entry.Name}); {
	case Reserved(entry.Name):
		p.skip(queue, "only a broker may give such a name")
	case entry.AllArguments()[queueTypeArgument] == "stream":
		p.skip(queue, "Warren has no streams")
	default:
		p.Definitions.Queues = append(p.Definitions.Queues, entry.Proto())
	}
	return nil
}

func (p *parser) addBinding(entry Binding) error {
	if err := cmp.Or(p.place(&entry.VHost), entry.Check()); err != nil {
		return err
	}
	source := resource{ToExchange, entry.VHost, entry.Source}
	destination := resource{entry.DestinationType, entry.VHost, entry.Destination}
	switch {
	case entry.Source == "" && entry.RoutingKey == entry.Destination: // Every queue has this one.
	case p.skipped[source] || p.skipped[destination]:
		p.warn("the binding from '%s' to %s was left out with one of its ends", entry.Source, destination)
	case strings.HasPrefix(entry.Source, "amq.rabbitmq."):
		p.warn("the binding from '%s' to %s was left out: Warren publishes no traces, logs or events", entry.Source, destination)
	default:
		p.Definitions.Bindings = append(p.Definitions.Bindings, entry.Proto())
	}
	return nil
}
