package access

import (
	"regexp"
	"strings"

	"warren/fsm/footprint"
	"warren/fsm/pattern"
	"warren/proto/adminpb"
)

// sources is the text of a pattern for each Permission.
type sources [Read + 1]string

func sourcesOf(configure, write, read string) sources {
	all := sources{configure, write, read}
	for p, source := range all {
		if source == "" {
			all[p] = "^$" // As on RabbitMQ, where it would otherwise grant everything.
		}
	}
	return all
}

func permissionSources(p *adminpb.Permission) sources { return sourcesOf(p.Configure, p.Write, p.Read) }

func topicSources(p *adminpb.TopicPermission) sources {
	// Quoted, so that a user named ".*" gains nothing by it.
	expand := strings.NewReplacer("{username}", regexp.QuoteMeta(p.User), "{vhost}", regexp.QuoteMeta(p.Vhost)).Replace
	return sourcesOf("", expand(p.Write), expand(p.Read))
}

type patterns [Read + 1]*pattern.Pattern

// grant is a permission or a topic permission, compiled.
type grant[E any] struct {
	entry    E
	patterns patterns
}

// grants holds one sort of grant, by user, virtual host and, for topics, exchange.
type grants[E any] struct {
	byUser  table[*grant[E]]
	byVHost table[struct{}] // The same keys, swapped.
	// compiled holds each pattern once, by its source. Most grants use the same few.
	compiled table[sharedPattern]
}

type sharedPattern struct {
	*pattern.Pattern
	uses int
}

func swapped(k key) key { return key{k[1], k[0], k[2]} }

func (g *grants[E]) fork() {
	g.byUser.fork()
	g.byVHost.fork()
	g.compiled.fork()
}

func (g *grants[E]) memory() int64 { return g.byUser.memory + g.byVHost.memory + g.compiled.memory }

// compiler makes the pattern for one permission from its source.
type compiler func(Permission, string) (*pattern.Pattern, error)

// put leaves the grants unfit for use if compile fails.
func (g *grants[E]) put(k key, entry E, memory int64, from sources, compile compiler) (err error) {
	added := &grant[E]{entry: entry}
	for p, source := range from {
		shared := g.compiled.get(key{source})
		if shared.uses == 0 {
			if shared.Pattern, err = compile(Permission(p), source); err != nil {
				return err
			}
		}
		added.patterns[p] = shared.Pattern
		g.count(shared, 1)
	}
	g.byVHost.put(swapped(k), struct{}{}, 0)
	g.release(g.byUser.put(k, added, grantMemory+memory))
	return nil
}

func (g *grants[E]) release(old *grant[E]) {
	if old != nil {
		for _, p := range old.patterns {
			g.count(g.compiled.get(key{p.Source()}), -1)
		}
	}
}

func (g *grants[E]) count(shared sharedPattern, change int) {
	source := shared.Source()
	if shared.uses += change; shared.uses == 0 {
		g.compiled.take(key{source})
	} else {
		g.compiled.put(key{source}, shared, shared.Memory()+footprint.Strings(source))
	}
}

// remove reports whether there was such a grant.
func (g *grants[E]) remove(k key) bool {
	old, found := g.byUser.take(k)
	g.byVHost.take(swapped(k))
	g.release(old)
	return found
}

// removeOfUser takes the user and, if only those in one virtual host are to go, its name. It
// reports whether there were any.
func (g *grants[E]) removeOfUser(names ...string) bool {
	keys := g.byUser.keysUnder(names...)
	for _, k := range keys {
		g.remove(k)
	}
	return len(keys) > 0
}

func (g *grants[E]) removeOfVHost(name string) {
	for _, k := range g.byVHost.keysUnder(name) {
		g.remove(swapped(k))
	}
}

func (g *grants[E]) entries() []E {
	all := g.byUser.values()
	entries := make([]E, len(all))
	for i, one := range all {
		entries[i] = one.entry
	}
	return entries
}
