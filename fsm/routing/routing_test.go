package routing

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"warren/amqpwire"
	"warren/fsm/command"
)

type bound struct {
	id   int
	key  string
	args amqpwire.Table
}

func (b *bound) Before(other *bound) bool          { return b.id < other.id }
func (b *bound) Pattern() (string, amqpwire.Table) { return b.key, b.args }

func matches(table Table[*bound], key string, headers amqpwire.RawTable) (ids []int) {
	p := amqpwire.Properties{Flags: amqpwire.HasHeaders, Headers: headers}
	for _, b := range table.Match(&command.Message{RoutingKey: []byte(key), Properties: p.Append(nil)}, new(Scratch[*bound]), nil) {
		ids = append(ids, b.id)
	}
	slices.Sort(ids)
	return slices.Compact(ids)
}

// fits is the definition of a topic match, by backtracking.
func fits(pattern, key []string) bool {
	switch {
	case len(pattern) == 0:
		return len(key) == 0
	case pattern[0] == "#":
		return fits(pattern[1:], key) || len(key) > 0 && fits(pattern, key[1:])
	}
	return len(key) > 0 && (pattern[0] == "*" || pattern[0] == key[0]) && fits(pattern[1:], key[1:])
}

func TestTopicAgainstItsDefinition(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	draw := func(id int) *bound {
		parts := make([]string, random.IntN(6))
		for i := range parts {
			parts[i] = []string{"a", "b", "", "*", "#"}[random.IntN(5)]
		}
		return &bound{id: id, key: strings.Join(parts, ".")}
	}
	table := new(topic[*bound])
	var bindings []*bound
	for id := range 2000 {
		bindings = append(bindings, draw(id))
		table.Add(bindings[len(bindings)-1])
		if i := random.IntN(200); i < len(bindings) {
			table.Remove(bindings[i])
			bindings = slices.Delete(bindings, i, i+1)
		}
		message := draw(0)
		var want []int
		for _, b := range bindings {
			if fits(words(b.key), words(message.key)) {
				want = append(want, b.id)
			}
		}
		if got := matches(table, message.key, nil); !slices.Equal(got, want) {
			t.Fatalf("%q matches %v, want %v", message.key, got, want)
		}
	}
	for _, b := range bindings {
		table.Remove(b)
	}
	if len(table.root.children) > 0 {
		t.Fatal("branches are left with no binding")
	}
}

// Backtracking would not finish these.
func TestRepeatsDoNotMultiplyTheWork(t *testing.T) {
	topics := Topic[*bound]()
	topics.Add(&bound{id: 1, key: strings.Repeat("#.a.", 60) + "b"})
	topics.Add(&bound{id: 2, key: strings.Repeat("#.", 120) + "a"})
	if got := matches(topics, strings.Repeat("a.", 120)+"a", nil); !slices.Equal(got, []int{2}) {
		t.Errorf("the topics matched are %v", got)
	}

	copies := &command.Message{MoreKeys: slices.Repeat(command.Keys(nil).With([]byte("a")), 1000)}
	if got := topics.Match(copies, new(Scratch[*bound]), nil); len(got) != 1 {
		t.Errorf("one key, repeated, gives %d matches", len(got))
	}

	args := amqpwire.Table{}
	for i := range 60 {
		args[fmt.Sprint("h", i)] = 1
	}
	table := Headers[*bound]()
	table.Add(&bound{id: 1, args: args})
	if got := matches(table, "", slices.Repeat(amqpwire.AppendTable(nil, args), 2)); len(got) != 1 {
		t.Errorf("the headers matched are %v", got)
	}
}

func TestHeaders(t *testing.T) {
	type fields = amqpwire.Table
	for _, test := range []struct {
		args, headers fields
		want          bool
	}{
		{fields{}, nil, true},
		{fields{"x-match": "any"}, fields{"a": 1}, false},
		{fields{"a": int8(1), "b": "x"}, fields{"a": int64(1), "b": []byte("x"), "c": true}, true},
		{fields{"a": 1, "b": "x"}, fields{"a": 1}, false},
		{fields{"a": 1}, fields{"a": "1"}, false},
		{fields{"a": float32(1.5)}, fields{"a": 1.5}, true},
		{fields{"a": nil}, fields{"a": "anything"}, true},
		{fields{"a": nil}, fields{"b": 1}, false},
		{fields{"x-match": "any", "a": 1, "b": 2}, fields{"a": 0, "b": 2}, true},
		{fields{"x-match": "any", "x-a": 1}, fields{"x-a": 1}, false},
		{fields{"x-match": "any-with-x", "x-a": 1}, fields{"x-a": 1}, true},
		{fields{"x-a": 1}, nil, true},
		{fields{"x-match": "all-with-x", "x-a": 1}, nil, false},
	} {
		table, b, headers := Headers[*bound](), &bound{args: test.args}, amqpwire.AppendTable(nil, test.headers)
		if table.Add(b); len(matches(table, "", headers)) > 0 != test.want {
			t.Errorf("%v against %v: want %v", test.args, test.headers, test.want)
		}
		if table.Remove(b); len(matches(table, "", headers)) > 0 {
			t.Errorf("%v matches after its removal", test.args)
		}
	}
}

func TestConsistentHashFollowsTheWeights(t *testing.T) {
	const messages = 8000
	table, last := ConsistentHash[*bound]("", ""), &bound{id: 2, key: "4"}
	table.Add(&bound{id: 1, key: "3"})
	table.Add(&bound{id: 0, key: "1"})
	var counts [3]int
	for i := range messages {
		before := matches(table, fmt.Sprint(i), nil)[0]
		table.Add(last)
		after := matches(table, fmt.Sprint(i), nil)[0]
		table.Remove(last)
		if counts[after]++; after != before && after != last.id {
			t.Fatalf("key %d moved from %d to %d", i, before, after)
		}
	}
	for id, want := range []int{1000, 3000, 4000} {
		if counts[id] < want*9/10 || counts[id] > want*11/10 {
			t.Errorf("the shares are %v", counts)
		}
	}
}

// The first release kept the bindings in a slice, each with the end of its buckets.
func TestSharesAgainstASlice(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	table := new(hashed[*bound])
	var model []*bound
	for step := range 6000 {
		b := &bound{id: random.IntN(1000), key: fmt.Sprint(1 + random.IntN(3))}
		if i, found := slices.BinarySearchFunc(model, b.id, func(b *bound, id int) int { return b.id - id }); found {
			table.Remove(model[i])
			model = slices.Delete(model, i, i+1)
		} else {
			table.Add(b)
			model = slices.Insert(model, i, b)
		}
		if step%50 != 0 {
			continue
		}
		var bucket uint64
		for _, b := range model {
			for range weight(b.key) {
				if got := table.shares.owner(bucket); got != b {
					t.Fatalf("step %d: bucket %d is of %v, want %v", step, bucket, got, b)
				}
				bucket++
			}
		}
		if table.shares.buckets() != bucket {
			t.Fatalf("step %d: %d buckets, want %d", step, table.shares.buckets(), bucket)
		}
	}
}

func TestSharesStayShallow(t *testing.T) {
	table := new(hashed[*bound])
	for id := range 1 << 13 {
		table.Add(&bound{id: id, key: "1"})
		table.Add(&bound{id: 1<<20 - id, key: "1"})
	}
	for id := range 1 << 12 {
		table.Remove(&bound{id: id})
	}
	if depth := table.shares.depth(); depth > 19 {
		t.Errorf("the tree is %d deep", depth)
	}
}

func TestAStoredKeyThatIsNoWeightStillRoutes(t *testing.T) {
	table := ConsistentHash[*bound]("", "")
	table.Add(&bound{id: 7, key: "none"})
	if got := matches(table, "key", nil); !slices.Equal(got, []int{7}) {
		t.Errorf("got %v", got)
	}
}

func TestChildrenAreFoundAsTheyComeAndGo(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	table, present := Direct[*bound](), map[int]bool{}
	for range 5000 {
		id := random.IntN(2 * fewChildren)
		b := &bound{id: id, key: fmt.Sprint(id)}
		if got := matches(table, b.key, nil); present[id] != slices.Equal(got, []int{id}) {
			t.Fatalf("%d matches %v", id, got)
		}
		if present[id] = !present[id]; present[id] {
			table.Add(b)
		} else {
			table.Remove(b)
		}
	}
}

// BenchmarkConsistentHash times a change and a match among two million bindings.
func BenchmarkConsistentHash(b *testing.B) {
	table, s, m := ConsistentHash[*bound]("", ""), new(Scratch[*bound]), new(command.Message)
	for id := range 2_000_000 {
		table.Add(&bound{id: id, key: "1"})
	}
	for i := 0; b.Loop(); i++ {
		changed := &bound{id: i * 7919 % 2_000_000, key: "1"}
		table.Remove(changed)
		table.Add(changed)
		m.RoutingKey = fmt.Append(m.RoutingKey[:0], i)
		table.Match(m, s, nil)
	}
}
